"""A notebook holds its chapter's code, needs no other file, and runs."""

import builtins
import json
import re
import subprocess
import symtable
import sys
from pathlib import Path

import pytest

from numformer.notebook import is_here, is_model
from tests.builders import ROOT
from tests.exercises.attempts import right
from tutorials.tools.__main__ import main
from tutorials.tools.notebooks import write_notebook
from tutorials.tools.pages import COURSE, Block, chapters, parse

every_chapter = pytest.mark.parametrize("chapter", chapters(), ids=lambda chapter: chapter.stem)


def cells_of(chapter, folder, **options):
    file = write_notebook(chapter, folder, "a 'quoted' address", **options)
    return json.loads(file.read_text(encoding="utf-8"))["cells"]


def sources(cells, kind):
    return [cell["source"] for cell in cells if cell["cell_type"] == kind]


@every_chapter
def test_a_notebook_has_the_code_the_exercises_and_every_picture(chapter, tmp_path):
    cells, page = cells_of(chapter, tmp_path), chapter.read_text(encoding="utf-8")
    code = sources(cells, "code")
    assert "\"a 'quoted' address\"" in code[0]
    in_order = iter(code)
    for block in (piece for piece in parse(page) if isinstance(piece, Block) and piece.runs):
        assert any(block.body.strip() in cell for cell in in_order)
    for cell in code:
        compile(re.sub("(?m)^%", "#", cell), chapter.name, "exec")
    offered = re.findall(r"(?m)^%%exercise (\w+)", "\n".join(code))
    assert len(offered) == len(set(offered))
    assert set(offered) >= set(re.findall(r"numformer exercises check (\w+)", page))

    for text in sources(cells, "markdown"):
        assert not re.search(r"\$`|```math|source=|\]\((?!https://|data:image/png)", text)
        assert not re.search(r"exercise guide|\.\[hub|^numformer exercises", text, re.MULTILINE)
        assert text.count("<details>") == text.count("</details>")
    assert json.dumps(cells).count("image/png") == page.count("](images/")


@every_chapter
def test_a_notebook_defines_every_name_that_it_uses(chapter, tmp_path):
    cells = sources(cells_of(chapter, tmp_path), "code")
    code = "\n".join(cell for cell in cells if not cell.startswith("%%exercise"))
    scopes = [top := symtable.symtable(re.sub("(?m)^%", "#", code), chapter.name, "exec")]
    for scope in scopes:  # which grows
        scopes += scope.get_children()
    used = {s.get_name() for scope in scopes for s in scope.get_symbols() if s.is_global()}
    defined = {s.get_name() for s in top.get_symbols() if s.is_local()}
    assert {name for name in used - defined - set(dir(builtins)) if name[:2] != "__"} == set()


def test_links_lead_to_the_address_that_was_given(tmp_path):
    arguments = ["notebooks", "7", "--out", str(tmp_path), "--links", "https://example.org/x/"]
    assert main([*arguments, "--install", "https://example.org/x.zip"]) == 0
    text = (tmp_path / "07-attention.ipynb").read_text(encoding="utf-8")
    assert "default='https://example.org/x.zip'" in text
    assert "](https://example.org/x/tutorials/README.md)" in text
    assert "](https://example.org/x/tutorials/08-multi-head.md)" in text
    with pytest.raises(SystemExit):
        main([*arguments, "--install", "no-such.whl"])


def test_a_readers_notebook_is_never_overwritten(tmp_path, capsys):
    mine = tmp_path / "03-linear.ipynb"
    mine.write_text("my work")
    assert main(["notebooks", "3", "4", "--out", str(tmp_path)]) == 1
    assert mine.read_text() == "my work"
    assert "03-linear.ipynb exists" in capsys.readouterr().err
    assert (tmp_path / "04-softmax-and-loss.ipynb").exists()


@pytest.mark.slow
@every_chapter
def test_a_mistake_in_a_cell_to_edit_fails_the_next_cell(chapter, tmp_path):
    code = [cell for cell in sources(cells_of(chapter, tmp_path), "code")[1:] if cell[0] != "%"]
    to_edit = [index for index, cell in enumerate(code) if "code, to experiment on" in cell]
    assert len(to_edit) == len(re.findall(r"(?m)^```.* edit$", chapter.read_text(encoding="utf-8")))
    names, start = {"__name__": "__main__"}, 0
    for index in to_edit:
        exec("\n".join(code[start : index + 1]), names)
        for name in re.findall(r"(?m)^(?:class|def) (\w+)", code[index])[-1:]:
            exec(f"{name} = spoiled({name})", names | {"spoiled": spoiled}, changed := {})
            with pytest.raises(AssertionError):
                exec(code[index + 1], names | changed)
        exec(code[index + 1], names)
        start = index + 2


def spoiled(thing):
    """A class whose backward or update runs on other numbers, or a function with another result."""

    def other(result):
        return result[::-1] if isinstance(result, list) else 0 * result

    if not isinstance(thing, type):
        return lambda *arguments, **options: other(thing(*arguments, **options))

    class Spoiled(thing):
        def backward(self, d_y=1.0):
            return super().backward(1.5 * d_y)

        def update(self, parameter):
            super().update(parameter)
            super().update(parameter)

    return Spoiled


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a notebook in a real kernel, in an empty folder. Returns its text and its pictures."""
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.delenv("MPLBACKEND", raising=False)

    def run(file, change=lambda cells: cells):
        notebook = nbformat.read(file, 4)
        nbformat.validate(notebook)
        notebook.cells = change(notebook.cells)
        nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        pictures = sum("image/png" in output.get("data", {}) for output in outputs)
        return "".join(output.get("text", "") for output in outputs), pictures

    return run


@pytest.mark.slow
@pytest.mark.extras
def test_a_notebook_runs_in_a_real_kernel_and_checks_an_exercise(run, tmp_path):
    def solve_masks(cells):
        (index,) = [i for i, c in enumerate(cells) if c.source.startswith("%%exercise masks")]
        more = [
            "%%exercise masks\n1 / 0",
            f"%%exercise masks\n{right('masks')}",
            cells[index].source,
            "numformer exercises hint masks",  # as a hint prints it, with no %
            "%%needs nobody/no-model\n1 / 0",
            "%%needs numpy\nprint(6 * 7)",
        ]
        added = [cells[index] | {"source": text, "id": f"n{i}"} for i, text in enumerate(more)]
        return [*cells[: index + 1], *map(type(cells[0]), added), *cells[index + 1 :]]

    chapter = COURSE / "07-attention.md"
    printed, pictures = run(write_notebook(chapter, tmp_path, "unused"), solve_masks)
    expected = [
        "masks: not started",
        "14_masks.py, line 2",
        "masks: passed",
        "Your earlier work is kept",
        "1. The idea",
        "Skipped: this cell needs nobody/no-model",
        "42",
    ]
    assert re.search(".*".join(map(re.escape, expected)), printed, re.DOTALL), printed
    assert "Gradient check of ForgetsScale: FAILED" in printed
    assert pictures == chapter.read_text(encoding="utf-8").count("picture=")
    assert right("masks") in (tmp_path / "notebook-work" / "14_masks.py").read_text()


@pytest.mark.slow
@pytest.mark.extras
def test_the_first_cell_installs_numformer_where_it_is_missing(tmp_path):
    def python(*arguments, executable=sys.executable):
        subprocess.run([executable, *map(str, arguments)], cwd=tmp_path, check=True)

    python("-m", "pip", "wheel", "-q", "--no-deps", ROOT)
    python("-m", "venv", "fresh")
    first, *_ = sources(cells_of(COURSE / "07-attention.md", tmp_path), "code")
    code = first.replace("%load_ext", "import") + "\nassert 'fresh' in numformer.__file__"
    scripts = "Scripts" if sys.platform == "win32" else "bin"
    python("-c", code, executable=Path(tmp_path, "fresh", scripts, "python"))


@pytest.mark.parametrize(
    "needed", ["./data/pairs.txt", pytest.param("nobody/no-model", marks=pytest.mark.extras)]
)
def test_a_file_or_a_models_folder_is_found_below_the_working_folder(tmp_path, monkeypatch, needed):
    if is_model(needed):
        pytest.importorskip("huggingface_hub")
    monkeypatch.chdir(tmp_path)
    assert not is_here(needed)
    (tmp_path / needed).parent.mkdir()
    (tmp_path / needed).mkdir() if is_model(needed) else (tmp_path / needed).touch()
    assert is_here(needed)
