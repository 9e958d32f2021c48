"""The book's blocks, changed and run in a browser."""

import re
import time

import pytest

from tests.site.conftest import PHONE
from tutorials.tools.pages import cells_of, chapters, parse, without_outputs
from tutorials.tools.rerun import same_output

pytestmark = pytest.mark.site
LINEAR = "tutorials/03-linear.html"


def cell(page, number):
    return page.locator(f".cell[data-number='{number}']")


def run(page, number, seconds=90):
    """What it then shows below its code."""
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    cell(page, number).locator(".run").click()
    cell(page, number).locator(".status:not(:empty)").wait_for(state="attached")
    cell(page, number).locator(".run:text-is('Run')").wait_for(timeout=1000 * seconds)
    return cell(page, number).locator(".result").text_content()


def edit(page, number, old, new):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    if not cell(page, number).locator(".cm-content").count():
        code = cell(page, number).locator("pre").first.text_content()
        cell(page, number).get_by_role("button", name="Edit").click()
    else:
        code = "\n".join(cell(page, number).locator(".cm-line").all_text_contents())
    assert old in code
    cell(page, number).locator(".cm-content").focus()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(code.replace(old, new).rstrip())


def run_the_chapter(page, chapter, long):
    """Either the blocks that offer the notebook, or all the others. Yields each with its time."""
    pieces, stored = without_outputs(parse(chapter.read_text(encoding="utf-8")))
    for block, each in cells_of(pieces).items():
        assert cell(page, each.number).locator(".run").count() == block.runs_in_a_browser
        if (
            block.runs_in_a_browser
            and cell(page, each.number).locator(".caution a").count() == long
        ):
            started = time.perf_counter()
            got = "".join(
                f"{line.rstrip()}\n" for line in run(page, each.number, 1800).splitlines()
            )
            wanted = stored[block].body if block in stored else ""
            assert not page.locator(".fault").all_inner_texts(), each.file
            if "varies" in block.flags:
                assert got.count("\n") == wanted.count("\n"), each.file
            else:
                assert same_output(got, wanted), f"{each.file}\n{got}\n{wanted}"
            yield each, time.perf_counter() - started, same_output(got, wanted)


@pytest.mark.parametrize("chapter", chapters(), ids=lambda chapter: chapter.stem)
def test_every_block_gives_its_stored_output(visit, chapter):
    page = visit().open(f"tutorials/{chapter.stem}.html")
    assert len([*run_the_chapter(page, chapter, long=False)]) > 3


def test_python_loads_at_the_first_run_and_another_seed_can_be_tried(visit):
    visitor = visit(**PHONE)
    page = visitor.open("tutorials/04-softmax-and-loss.html")
    stored = cell(page, 7).locator(".highlight-output pre").text_content()
    edit(page, 1, "SEED = 0", "SEED = 1")
    assert not [url for url in visitor.requests if "/python/" in url]
    assert re.match("(?s).*before your change.*block 1", cell(page, 7).inner_text())
    assert "original code" in page.inner_text(".picture + .outdated")
    page.reload()
    cell(page, 1).locator(".cm-content:has-text('SEED = 1')").wait_for()
    other = run(page, 7)
    assert "without padding" in other and not same_output(other, stored)
    assert run(page, 7) == other and "before your change" not in cell(page, 7).inner_text()
    page.once("dialog", lambda dialog: dialog.accept())
    cell(page, 1).get_by_role("button", name="Reset").click()
    assert not page.locator(".outdated:visible, .changes:visible").count()
    assert same_output(run(page, 7), stored)


def test_a_broken_backward_fails_the_check_below_it_until_it_is_reset(visit):
    page = visit().open(LINEAR)
    edit(page, 2, "self.bias.grad +=", "self.bias.grad -=")
    page.reload()
    cell(page, 2).locator(".cm-content").wait_for()  # so its fold is open
    run(page, 2)
    failed = cell(page, 3).locator(".result").inner_text()
    assert "Linear: FAILED (1 of 3" in failed and "This assert fails" in failed
    assert "FeedForward: FAILED (2 of 5" in run(page, 9)
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("text=Reset all")
    assert "FeedForward: passed" in run(page, 9)


def test_an_error_is_shown_at_the_readers_line(visit):
    page = visit().open(LINEAR)
    edit(page, 3, "print(report)", "print('<img src=x>')\nreport.nothing")
    shown = run(page, 3)
    assert re.match("<img src=x>\nAttributeError.*block 3, line 3report.nothing", shown)
    assert cell(page, 3).locator(".at-fault").inner_text() == "report.nothing"
    run(page, 4)
    assert "earlier block" in (said := cell(page, 4).locator(".status").inner_text())
    assert "block 3, line 3" in said
    edit(page, 3, "report.nothing", "plt.plot(x)")
    assert "no matplotlib" in run(page, 3)


def test_an_endless_block_shows_progress_and_can_be_stopped(visit):
    page = visit().open(LINEAR)
    edit(page, 3, "print(report)", "while True: print('on and on')")
    cell(page, 3).locator(".run").dblclick()
    cell(page, 3).locator(".result:has-text('…')").wait_for()
    assert cell(page, 3).locator(".status progress").is_visible()
    cell(page, 3).locator(".run:text-is('Stop')").click()
    cell(page, 3).locator(".status:text-is('Stopped.')").wait_for()
    assert "d_weight" in run(page, 1)


def test_a_long_block_says_so_beforehand(visit):
    page = visit().open("tutorials/06-add-and-norm.html")
    caution = page.locator(".cell:has-text('def final_loss') .caution")
    assert "minutes" in caution.inner_text()
    assert caution.locator("a").get_attribute("href").endswith("06-add-and-norm.ipynb")
    assert "matplotlib" in page.text_content(".cell[data-picture] .caution")


def test_an_edit_of_a_block_that_is_gone_is_still_shown(visit):
    page = visit().open(LINEAR)
    edit(page, 3, "print(report)", "print('mine')")
    page.evaluate("""() => {
        const key = Object.keys(localStorage).find((key) => key.includes('"block"'));
        localStorage[key.replace(/\\w+"]$/, 'older"]')] = localStorage[key];
        localStorage.removeItem(key);
    }""")
    page.reload()
    assert "print('mine')" in page.text_content(".orphan")
