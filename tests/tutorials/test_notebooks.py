"""The notebooks hold the chapters' code, and run."""

import re
import textwrap

import pytest

from tutorials.tools.__main__ import main
from tutorials.tools.notebooks import write_notebook
from tutorials.tools.pages import COURSE, Block, chapters, parse

jupytext = pytest.importorskip("jupytext")
pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebooks")
    assert main(["notebooks", "--out", str(folder)]) == 0
    return folder


def sources(notebook, kind):
    return [cell.source for cell in notebook.cells if cell.cell_type == kind]


@pytest.mark.parametrize("chapter", chapters(), ids=lambda chapter: chapter.stem)
def test_notebook_has_the_code_and_jupyters_markdown(folder, chapter):
    notebook = jupytext.read(folder / f"{chapter.stem}.ipynb")
    pieces = parse(chapter.read_text(encoding="utf-8"))
    blocks = [piece for piece in pieces if isinstance(piece, Block) and piece.runs]
    for block, cell in zip(blocks, sources(notebook, "code"), strict=True):
        indent = "    " * ("requires" in block.flags)
        assert textwrap.indent(block.body, indent).rstrip() in cell
        compile(cell, chapter.name, "exec")
    for text in sources(notebook, "markdown"):
        assert not re.search(r"\$`|```math|```text|source=", text)
        assert text.count("<details>") == text.count("</details>")
        for link in re.findall(r"\]\(([^)#]+\.(?:png|ipynb|py))\)", text):
            assert (folder / link).exists()


def test_a_readers_notebook_is_never_overwritten(tmp_path, capsys):
    mine = tmp_path / "03-linear.ipynb"
    mine.write_text("my work")
    assert main(["notebooks", "3", "4", "--out", str(tmp_path)]) == 1
    assert mine.read_text() == "my work"
    assert "03-linear.ipynb exists" in capsys.readouterr().err
    assert (tmp_path / "04-softmax-and-loss.ipynb").exists()


@pytest.mark.slow
def test_a_notebook_runs_in_a_real_kernel(tmp_path, monkeypatch):
    nbclient = pytest.importorskip("nbclient")
    pytest.importorskip("ipykernel")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = jupytext.read(write_notebook(COURSE / "07-attention.md", tmp_path))
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=120)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    assert "Gradient check of ForgetsScale: FAILED" in printed
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 1
