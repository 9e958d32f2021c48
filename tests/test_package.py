"""The package's layering, and the docs' code and links."""

import ast
import re

import pytest

from tests.builders import ROOT

ROWS = [
    "core surgery threads files errors special_tokens",
    "layers optim text gradcheck plots",
    "model",
    "decoding checkpoint interop selfcheck",
    "training translator",
    "exercises",
    "cli __init__ __main__",
]
ROW_OF = {name: index for index, row in enumerate(ROWS) for name in row.split()}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_module_imports_from_a_later_row():
    for path in (ROOT / "numformer").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in imported_names(path):
            if name.startswith("numformer."):
                assert ROW_OF.get(name.split(".")[1], 0) <= ROW_OF[own], f"{path} imports {name}"


def test_the_api_pages_examples_run():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert all(f"`{name}" in page for name in names["nf"].__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_shows_the_real_report(capsys):
    page = (ROOT / "README.md").read_text(encoding="utf-8")
    code, shown = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.DOTALL).groups()
    exec(code, {})
    rounding_error = r"\d\.\de-(09|1\d)"  # differs from one processor to another
    assert re.sub(rounding_error, "", capsys.readouterr().out) == re.sub(rounding_error, "", shown)
