"""Running a chapter's blocks as the website does, without a browser."""

import re
from dataclasses import asdict, replace

import pytest

from numformer.browser import book
from numformer.browser.cells import Cell, names_in, plan
from numformer.layers import Linear
from tutorials.tools.pages import cells_of, chapters, parse, without_outputs
from tutorials.tools.rerun import same_output
from tutorials.tools.site.live import key_of

every_chapter = pytest.mark.parametrize("chapter", chapters(), ids=lambda chapter: chapter.stem)


@pytest.fixture(autouse=True)
def fresh_python(monkeypatch):
    for name, empty in {"_namespace": {}, "_kept": {}, "_reached": None}.items():
        monkeypatch.setattr(book, name, empty)
    yield
    if book._kept:
        book._kept[()]()


def run(*cells):
    """The blocks that ran, what the last of them printed, and all that was raised."""
    cells = [Cell(n, c) if isinstance(c, str) else c for n, c in enumerate(cells, start=1)]
    ran, printed, raised = [], [], []

    def tell(kind, *told):
        if kind == "running":
            ran.append(told[0])
            printed.clear()
        elif kind == "printed":
            printed.append(told[0])
        elif kind == "raised":
            raised.append(told)

    book.run([asdict(cell) for cell in cells], tell)
    return ran, "".join(printed), raised


def read(chapter):
    pieces, outputs = without_outputs(parse(chapter.read_text(encoding="utf-8")))
    return cells_of(pieces), outputs


def test_a_block_gives_the_same_however_often_and_after_whatever_it_is_run():
    first, second, third = "seen = [1]\ndef see(): seen.append(2)", "see(); print(seen)", "seen = 0"
    assert run(first, second) == ([1, 2], "[1, 2]\n", [])
    assert run(first, second) == ([2], "[1, 2]\n", [])
    assert run(first, second, third)[0] == [3]
    assert run(first, second)[1] == "[1, 2]\n"
    assert run(first.replace("1", "5"), second) == ([1, 2], "[5, 2]\n", [])


def test_a_slow_block_runs_only_for_those_that_use_it_and_only_once():
    setup, slow = "x = 1", Cell(2, "model = [x]", seconds=60)
    uses, check, later = "model.append(2)", "print(x)", "print(model)"
    assert run(setup, slow, uses, check)[0] == [1, 4]
    assert run(setup, slow, uses)[0] == [2, 3]
    assert run(setup, slow, uses, check)[0] == [1, 4]
    assert run(setup, slow, uses, check, later)[0] == [4, 5]
    ran, printed, _ = run(setup, slow, "model = 3", check, later)
    assert 2 not in ran and printed == "3\n"


def test_the_names_that_a_block_takes():
    code = "x = x + 1\nfor i in items: print(i)\ndef f(a): return a + b + c\nc = 1"
    assert names_in(code)[0] == {"x", "items", "print", "b"}


def test_a_failed_assert_is_told_and_an_error_stops_the_run():
    assert run("assert False\nprint('on')") == ([1], "on\n", [("AssertionError", [(1, 1)])])
    ran, _, raised = run("def f():\n    return 1 / 0", "\nf()", "print('never')")
    assert ran == [1, 2] and raised == [("ZeroDivisionError: division by zero", [(2, 2), (1, 2)])]
    assert run("x = (")[2] == [("SyntaxError: '(' was never closed", [(1, 1)])]
    assert run("raise SystemExit")[2] == [("SystemExit", [(1, 1)])]


def test_a_flood_is_cut_and_what_cannot_be_copied_is_made_again():
    assert len(run("for _ in range(9999): print('word')")[1]) == book.MOST_PRINTED + 2
    for _ in range(2):
        assert run("numbers = (n for n in [1, 2])", "print(next(numbers))")[:2] == ([1, 2], "1\n")


def test_an_edited_function_reaches_the_library_and_the_chapter_until_it_is_reset():
    setup = (
        "from numformer.layers import look_ahead_mask\nimport numformer.model.transformer as user"
    )
    edited = Cell(
        2, "def look_ahead_mask(n): return 'mine'", source="numformer.layers.look_ahead_mask"
    )
    shown = Cell(3, "print(look_ahead_mask(1), user.look_ahead_mask(1))")
    assert run(setup, edited, shown)[1] == "mine mine\n"
    assert run(setup, shown)[1] == "[[False]] [[False]]\n"
    assert "keep the name" in run(setup, replace(edited, code="def other(): 1"), shown)[2][0][0]


def test_an_edited_class_keeps_what_the_excerpt_leaves_out():
    code = (
        "class Linear(Layer):\n    def forward(self, x):\n        return super().mixes, self.mixes"
    )
    edited = Cell(2, code, source="numformer.layers.Linear.forward")
    setup, before = "import numformer as nf\nlayer = nf.Linear(2, 3)", Linear.forward
    shown = Cell(3, "print(layer.forward(0), nf.Linear(4, 5).bias.value.shape)")
    assert run(setup, edited, shown)[1] == "(None, 'features') (5,)\n"
    run(setup)
    assert Linear.forward is before


def test_most_blocks_run_in_a_browser():
    blocks = [block for chapter in chapters() for block in read(chapter)[0]]
    assert sum(block.runs_in_a_browser for block in blocks) >= 0.75 * len(blocks)


@every_chapter
def test_no_block_needs_one_that_a_browser_lacks_and_no_check_needs_a_training_run(chapter):
    cells, outputs = read(chapter)
    assert len({*map(key_of, cells)}) == len(cells)
    made_by = {}
    for block, cell in cells.items():
        reads, binds = names_in("" if cell.source else cell.code)
        if block.runs_in_a_browser:
            lacking = [n for n in reads if not made_by.get(n, block).runs_in_a_browser]
            assert lacking == [], cell.file
            if "varies" not in block.flags:
                assert not any(each.seconds for each in plan([*cells.values()][: cell.number]))
        assert not ("picture" in block.flags and block in outputs)
        made_by |= dict.fromkeys(binds, block)


def excerpts():
    """Each, with the blocks that its Run runs and the stored output of the last."""
    for chapter in chapters():
        cells, outputs = read(chapter)
        code = [(block, cell) for block, cell in cells.items() if block.runs_in_a_browser]
        for excerpt in (cell for _, cell in code if cell.source):
            block, last = next((b, c) for b, c in code if c.number > excerpt.number and b.runs)
            needed = [c for b, c in code if c is excerpt or (b.runs and c.number <= last.number)]
            if not last.seconds:
                stored = outputs[block].body if block in outputs else ""
                yield pytest.param(
                    excerpt, needed, stored, id=f"{chapter.name[:2]} {excerpt.source}"
                )


@pytest.mark.slow
@pytest.mark.parametrize(("excerpt", "cells", "stored"), [*excerpts()])
def test_an_excerpt_runs_in_place_of_the_library_and_can_be_broken(excerpt, cells, stored):
    _, printed, raised = run(*cells)
    assert raised == [] and same_output(printed.rstrip(), stored.rstrip())
    start = r"(def backward\(\s*self, (d_\w+).*\n(?:        \"\"\".*\n)?)"
    broken, count = re.subn(start, r"\1        \2 = 2 * \2\n", excerpt.code)
    if count:
        *_, raised = run(*(replace(c, code=broken) if c is excerpt else c for c in cells))
        assert {headline for headline, _ in raised} == {"AssertionError"}
