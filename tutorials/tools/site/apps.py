"""The pages that run Python: their scripts, Python itself, and what they show before it loads."""

import json
import os
import pydoc_data.topics
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

from numformer.browser import exploring, practice
from numformer.explorer.standalone import ASSETS
from tutorials.tools.pages import COURSE, PageError, chapters
from tutorials.tools.site.live import SOME_SITE, exercises_of

HERE = Path(__file__).parent
EXAMPLE = "A dog runs through the snow."
_PYODIDE = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip")
_PLATFORM = ("--platform", "pyemscripten_2026_0_wasm32", "--python-version", "3.14")
_PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def fetch(work: Path) -> None:
    """Everything is pinned by its hash, in package-lock.json and wheels.txt."""
    for name in ("package.json", "package-lock.json"):
        shutil.copy(HERE / name, work)
    run("npm", "ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", cwd=work)
    wanted = ("--require-hashes", "--no-deps", "-r", HERE / "wheels.txt")
    run(*_PIP, "download", *_PLATFORM, *wanted, "--dest", work / "wheels")


def write(work: Path, site: Path) -> str:
    """Returns the path, in the site, of numformer's wheel."""
    python, app = site / "python", site / "app"
    shutil.copytree(work / "wheels", python)
    for name in (*_PYODIDE, "pyodide-lock.json"):
        shutil.copy(work / "node_modules" / "pyodide" / name, python)
    wheel = _wheel(work, python)
    # Chapters 14, 15 and 17 learn from Python's help texts, which Pyodide leaves out.
    with zipfile.ZipFile(python / "pydoc_data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(pydoc_data.topics.__file__, "pydoc_data/topics.py")
    fetched = [file for file in sorted(python.iterdir()) if file.suffix != ".mjs"]
    dump(python / "sizes.json", {file.name: file.stat().st_size for file in fetched})

    options = {"nodePaths": [str(work / "node_modules")], "alias": {"explorer": str(ASSETS)}}
    exercises = {chapter.stem: exercises_of(chapter.stem) for chapter in chapters()}
    options["define"] = {"CHAPTERS": json.dumps(exercises), "SOME_SITE": json.dumps(SOME_SITE)}
    node(work, "bundle.cjs", options | {"absWorkingDir": str(HERE), "outdir": str(app)})
    (app / "licences.txt").write_text(_licences(work), encoding="utf-8")

    walk = exploring.walk(EXAMPLE)
    dump(app / "example.json", {"told": walk.told, "mistakes": exploring.mistakes()})
    (app / "example.bin").write_bytes(walk.numbers)
    dump(app / "exercises.json", practice.listing({}))
    return f"python/{wheel.name}"


def node(work: Path, script: str, given: Any) -> str:
    """Run one of our scripts, with JSON on its standard input."""
    environment = os.environ | {"NODE_PATH": str(work / "node_modules")}
    return run("node", HERE / script, input=json.dumps(given), env=environment)


def run(program: str, *arguments: str | Path, **options: Any) -> str:
    command = [shutil.which(program) or program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    if done.returncode:
        raise PageError(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return str(done.stdout)


def _wheel(work: Path, folder: Path) -> Path:
    """From a copy, since pip would leave a build folder in the checkout, and reuse an old one."""
    copy, ignore = work / "checkout", shutil.ignore_patterns("__pycache__")
    shutil.copytree(COURSE.parent / "numformer", copy / "numformer", ignore=ignore)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(COURSE.parent / name, copy)
    run(*_PIP, "wheel", "--no-deps", "--wheel-dir", folder, copy)
    return next(folder.glob("numformer-*.whl"))


def _licences(work: Path) -> str:
    """Those of the packages that the site hands out. The wheels hold their own."""
    lock = json.loads((work / "package-lock.json").read_text(encoding="utf-8"))
    texts = ["pydoc_data, from Python's documentation: Python Software Foundation License 2.0"]
    for path, package in lock["packages"].items():
        if path and not package.get("dev") and (work / path).is_dir():
            name = path.removeprefix("node_modules/")
            texts.append(f"{name} {package['version']}: {package.get('license', '')}")
            texts += [
                file.read_text(encoding="utf-8") for file in (work / path).glob("LICEN[CS]E*")
            ]
    return "\n\n".join(texts)


def dump(path: Path, value: Any) -> None:
    text = json.dumps(value, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    path.write_text(text, encoding="utf-8")
