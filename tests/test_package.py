"""The package's layering, and the docs' code and links."""

import ast
import graphlib
import os
import re
import runpy
import subprocess
import sys
import warnings

import pytest

from tests.builders import DATA, ROOT, start_command
from tutorials.tools import reference

# Each part imports only from itself and the parts before it.
ORDER = """
    support memory state core freezing mixing cache swap recording intervening replaying
    layers optim text plots
    gradcheck.replay gradcheck.measure gradcheck.explain gradcheck
    model decoding weights interop training tasks explorer __init__
    exercises.catalogue exercises.syllabus exercises.languages exercises.starters
    exercises.running exercises.marking exercises classroom cli notebook browser __main__
"""
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "numformer").rglob("*.py")
}
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def imports_of(module):
    """Each module of ours that it imports, even inside a function, and the name taken from it."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom) and node.module in MODULES:
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield (whole, "") if whole in MODULES else (node.module, alias.name)


def place_of(module):
    parts, order = module.split(".")[1:] or ["__init__"], ORDER.split()
    return order.index(".".join(parts[:2]) if ".".join(parts[:2]) in order else parts[0])


def test_no_part_imports_a_later_one_or_anothers_private_name():
    for module in MODULES:
        for imported, name in imports_of(module):
            assert place_of(imported) <= place_of(module), f"{module} imports {imported}"
            if re.search(r"\._(?!_)", f"{imported}.{name}"):
                assert place_of(imported) == place_of(module), f"{module} imports {imported}.{name}"


def test_there_is_no_cycle_of_imports():
    graph = {module: {imported for imported, _ in imports_of(module)} for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_page_on_ones_own_layers_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "your-own.md").read_text(encoding="utf-8")
    names = {"__name__": "__main__"}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*length limit")  # the page says that it babbles
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert (names["loaded"].forward(names["x"]).argmax(axis=1) == names["labels"]).mean() > 0.9


def test_numpy_alone_is_enough_for_the_library_the_checker_and_the_exercises(tmp_path):
    only_numpy = tmp_path / "only_numpy"
    only_numpy.mkdir()
    for name in [
        "chardet",
        "filelock",
        "jinja2",
        "matplotlib",
        "openpyxl",
        "pooch",
        "psutil",
        "sacrebleu",
        "threadpoolctl",
        "tqdm",
    ]:
        (only_numpy / f"{name}.py").write_text("raise ImportError")
    environment = {"PYTHONPATH": f"{only_numpy}{os.pathsep}{ROOT}"}
    solved = DATA / "releases" / "b8f3e1c" / "solved"
    for arguments, said in [
        (["gradcheck", "linear"], "1 of 1 passed"),
        (["exercises", "check", "adam", "--dir", solved], "adam: passed"),
        (["translate", "A dog runs."], "Ein Hund"),
    ]:
        out, errors = start_command(*arguments, environment=environment, text=True).communicate()
        assert said in out, errors


def test_the_api_pages_example_runs_and_its_reference_is_that_of_the_docstrings():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert all(f"### `{name}`" in page for name in names["nf"].__all__)
    assert page == reference.page(), "run: python -m tutorials.tools api"


def test_the_page_on_assistants_runs():
    page, names = (ROOT / "docs" / "assistants.md").read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["at_the_start"].shape == (8,)


def test_the_page_on_language_models_runs():
    page, names = (ROOT / "docs" / "language-models.md").read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["model"].config.lora_rank is None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_shows_the_real_report(tmp_path, capsys):
    page = (ROOT / "README.md").read_text(encoding="utf-8")
    code, shown = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.DOTALL).groups()
    (tmp_path / "rnn.py").write_text(code, encoding="utf-8")
    runpy.run_path(str(tmp_path / "rnn.py"))
    rounding_error = r"\d\.\de-(09|1\d)"  # differs from one processor to another
    assert re.sub(rounding_error, "", capsys.readouterr().out) == re.sub(rounding_error, "", shown)


def test_importing_loads_only_the_maths_and_changes_nothing_in_the_process():
    program = """
import sys, warnings, numpy
filters = list(warnings.filters)
import numformer as nf
print(*{name.split(".")[1] for name in sys.modules if name.startswith("numformer.")})
nf.Trainer(nf.Linear(2, 2), None)
assert warnings.filters == filters
assert not nf.support.allocator.keep_freed_memory.cache_info().misses
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert "layers" in loaded and not {"gradcheck", "tasks", "text", "training"} & {*loaded}
