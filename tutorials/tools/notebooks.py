"""From a chapter to a Jupyter notebook that works alone: it needs no file beside it."""

import base64
import configparser
import json
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numformer.browser.patching import quoted_by
from numformer.exercises.languages import in_language
from numformer.exercises.starters import starter
from numformer.exercises.starters.from_source import standalone
from numformer.exercises.syllabus import exercise_named
from numformer.notebook import WORK, is_model
from tutorials.tools import labels
from tutorials.tools.github_math import INLINE
from tutorials.tools.pages import COURSE, Block, PageError, parse, picture_of, without_outputs
from tutorials.tools.twins import CHINESE, Twin

Cell = dict[str, Any]
Linker = Callable[[str], str]  # from a path in the repository to its address on the web

FOLD = re.compile(r"^<details>\n<summary>(.*)</summary>\n((?:.*\n)*?)</details>\n", re.MULTILINE)
TRY_FIRST = re.compile(r"(?:Our source\. Try the exercise|请先做练习) <code>(\w+)</code>")
_LINK = re.compile(r"(!?)\[([^\]]*)\]\((?!https?:)([^)#]*)(#[^)]*)?\)")
_ONLY_LINKS = re.compile(rf"^(?!!)(?:{_LINK.pattern}(?: · )?)+\n", re.MULTILINE)
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_INSTALL = """# Run this cell first. It installs numformer, if that is missing.
import glob
import importlib
import subprocess
import sys


def install(*packages):
    pip = [sys.executable, "-m", "pip", "install", *packages]
    done = subprocess.run(pip, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, f"Put numformer's wheel beside this notebook.\\n{{done.stderr}}"
    importlib.invalidate_caches()


try:
    importlib.import_module("numformer.notebook")
except ImportError:
    install(max(glob.glob("numformer-*.whl"), default={address!r}))
"""
_DOWNLOAD = """
DOWNLOAD = False  # True lets the cells that begin with %%needs fetch published weights
if DOWNLOAD:
    install({packages})
"""
_GUIDE = re.compile(
    r"\s?\(?\[[Tt]he exercise guide\]\(\S+\)\s+(shows|has)[^.)]*(\)|\. ?)"
    r"|（怎样开始见\[练习指南\]\(\S+\)）|怎样\w+，?见\[练习指南\]\(\S+\)。"
)
_COMMAND = re.compile(
    r"(?m)(?<=`)(?=numformer (exercises|attention) )|^(?=numformer (exercises|train) )"
)


def write_notebook(
    chapter: Path | Twin, folder: Path, address: str, link: Linker | None = None
) -> Path:
    """`address` is anything that pip can install numformer from. An existing file is refused."""
    notebook_of = _Notebook(chapter, link)
    file = folder / f"{notebook_of.chapter.stem}.ipynb"
    if file.exists():
        raise PageError(f"{file} exists and may hold your work; delete it, or give another --out")
    cells = notebook_of.cells(address)
    notebook = {
        "cells": [cell | {"id": f"cell-{number}"} for number, cell in enumerate(cells)],
        "metadata": {"kernelspec": _KERNEL, "language_info": {"name": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    folder.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(notebook, indent=1, ensure_ascii=False), encoding="utf-8")
    return file


class _Notebook:
    def __init__(self, chapter: Path | Twin, link: Linker | None) -> None:
        if isinstance(chapter, Twin):
            self.chapter, self.folder, self.text = chapter.original, CHINESE, chapter.marked()
        else:
            self.chapter, self.folder, self.text = chapter, COURSE, chapter.read_text("utf-8")
        self.link, self.language = link, "zh" if self.folder == CHINESE else "en"
        self.t = labels.sayer(labels.chinese() if self.language == "zh" else {})
        self.blocks = [piece for piece in parse(self.text) if isinstance(piece, Block)]
        self.offered: set[str] = set()  # the exercises that have their cell

    def cells(self, address: str) -> list[Cell]:
        title, rest = self.text.split("\n", 1)
        cells = [_markdown(title), _code(self._first_cell(address))]
        outside, *folds = FOLD.split(rest)
        cells += self._part(outside)
        for summary, inside, after in zip(folds[::3], folds[1::3], folds[2::3], strict=True):
            cells += self._exercises(TRY_FIRST.findall(summary))
            cells += [_folded(cell, summary) for cell in self._part(inside)]
            cells += self._part(after)
        return cells

    def _first_cell(self, address: str) -> str:
        code = _INSTALL.format(address=address)
        if any(is_model(block.flags.get("requires", "")) for block in self.blocks):
            setup = configparser.ConfigParser()
            setup.read(COURSE.parent / "setup.cfg", encoding="utf-8")
            hub = setup["options.extras_require"]["hub"].split()
            code += _DOWNLOAD.format(packages=", ".join(map(json.dumps, hub)))
        # For the plt.show() that ends each cell with a picture.
        return code + "\nimport matplotlib.pyplot as plt\n\n%load_ext numformer.notebook"

    def _part(self, text: str) -> Iterator[Cell]:
        pieces, recorded = without_outputs(parse(text))
        prose = ""
        for piece in pieces:
            if isinstance(piece, str):
                prose += self._prose(piece)
            elif cells := list(self._cells_of(piece, recorded.get(piece))):
                yield from [_markdown(prose)] * bool(prose.strip()) + cells
                prose = ""
            elif piece.language == "math":
                prose += f"$$\n{piece.body}$$\n"
            else:
                prose += str(Block(piece.language, self._reworded(piece.body)))
        yield from [_markdown(prose)] * bool(prose.strip())

    def _cells_of(self, block: Block, output: Block | None) -> Iterator[Cell]:
        """None, for a block that is only to be read."""
        if "edit" in block.flags:
            yield _code(editable(block.flags["source"]))
        if names := re.findall(r"numformer exercises check (\w+)", block.body):
            above = ", ".join(f"`{name}`" for name in names if name in self.offered)
            if above:
                yield _markdown(self.t("You will find the cells for {0} above.").format(above))
            yield from self._exercises(names)
        if not block.runs:
            return
        picture = picture_of(block, self.chapter)
        code = block.body + "plt.show()" * bool(picture)
        if needed := block.flags.get("requires"):  # a skipped cell would lose its outputs
            yield _code(f"%%needs {needed}\n{code}")
            if output:
                yield _markdown(
                    self.t("Its recorded output:") + f"\n\n{Block('text', output.body)}"
                )
            return
        printed = {"output_type": "stream", "name": "stdout", "text": output and output.body}
        data = {"image/png": picture and _base64(picture)}
        drawn = {"output_type": "display_data", "metadata": {}, "data": data}
        yield _code(code) | {"outputs": [printed] * bool(output) + [drawn] * bool(picture)}

    def _exercises(self, names: list[str]) -> Iterator[Cell]:
        for name in names:
            if not self.offered:
                how_to = self.t(
                    "In this notebook, an exercise is a cell that begins with `%%exercise`: write "
                    "your code in it, and run it to check it. Your code runs apart from the "
                    "notebook, whose other cells go on using the library's. What it prints is "
                    "shown when a case fails. Any of numformer's commands runs in a cell after a "
                    "`%`, as in `%numformer exercises hint {0}`."
                )
                yield _markdown(how_to.format(name))
                if self.language != "en":  # for the hints
                    yield _code(f"%numformer exercises init {WORK} --language {self.language}")
            if name not in self.offered:
                self.offered.add(name)
                exercise = in_language(exercise_named(name), self.language)
                yield _code(f"%%exercise {name}\n{starter(exercise, commands=False)}")

    def _prose(self, text: str) -> str:
        """Jupyter writes maths with plain dollars, and there are no files to link to."""
        in_outputs = [picture_of(b, self.chapter) for b in self.blocks if "requires" not in b.flags]

        def relink(match: re.Match[str]) -> str:
            is_image, label, target, anchor = match.groups("")
            if is_image:
                file = self.chapter.parent / "images" / posixpath.basename(target)
                embedded = f"![{label}](data:image/png;base64,{_base64(file)})"
                return "" if file in in_outputs else embedded
            folder = self.folder.relative_to(COURSE.parent).as_posix()
            path = posixpath.normpath(f"{folder}/{target or self.chapter.name}")
            return f"[{label}]({self.link(path)}{anchor})" if self.link else label

        text = self._reworded(text if self.link else _ONLY_LINKS.sub("", text))
        return INLINE.sub(r"$\1$", _LINK.sub(relink, text))

    def _reworded(self, text: str) -> str:
        """The page was written for a terminal."""
        download = self.t("`DOWNLOAD = True` in the first cell")
        return _COMMAND.sub("%", _GUIDE.sub("", text)).replace('`pip install ".[hub]"`', download)


def editable(names: str) -> str:
    """The whole classes or functions that an excerpt is from, as code that runs."""
    heading = "# The library's code, to experiment on. Change it, run it, and run the next cell.\n"
    return heading + standalone({thing.__name__: thing for thing in quoted_by(names)})


def _folded(cell: Cell, summary: str) -> Cell:
    """Colab hides a code cell under its title, and Jupyter and VS Code by their own flag."""
    if cell["cell_type"] == "markdown":
        return _markdown(
            f"<details>\n<summary>{summary}</summary>\n\n{cell['source']}\n\n</details>"
        )
    if cell["source"].startswith("%%"):  # which must stay the first line
        return cell
    return cell | {
        "source": f"# @title {re.sub('</?code>', '', summary)}\n{cell['source']}",
        "metadata": {"cellView": "form", "jupyter": {"source_hidden": True}},
    }


def _markdown(text: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": text.strip()}


def _code(text: str) -> Cell:
    return _markdown(text) | {"cell_type": "code", "execution_count": None, "outputs": []}


def _base64(file: Path) -> str:
    return base64.b64encode(file.read_bytes()).decode()
