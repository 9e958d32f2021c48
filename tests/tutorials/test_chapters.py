"""The committed course is what its code produces today."""

import re

import pytest

from tutorials.tools import diagrams, github_math
from tutorials.tools.excerpts import excerpt
from tutorials.tools.pages import COURSE, Block, chapters, parse
from tutorials.tools.rerun import rerun

PAGES = [COURSE / "README.md", *chapters()]
CHAPTERS_THAT_TRAIN = ("06", "09", "10", "12")
EXERCISES = {
    2: "central_differences",
    3: "linear relu feed_forward",
    4: "softmax cross_entropy",
    5: "bpe_merge embedding positions",
    6: "dropout layer_norm add_norm rms_norm",
    7: "masks attention",
    8: "multi_head rotary",
    9: "encoder_layer decoder_layer transformer swiglu",
    10: "adam",
    11: "greedy beam",
    12: "bug_hunt_1 bug_hunt_2 bug_hunt_3",
}
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
every_chapter = pytest.mark.parametrize("page", chapters(), ids=lambda page: page.stem)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    return [piece for piece in parse(read(page)) if isinstance(piece, Block)]


def links(page):
    prose = "".join(piece for piece in parse(read(page)) if isinstance(piece, str))
    return re.findall(r"\]\((?!https?:)([^)#]+)", github_math.INLINE.sub("", prose))


def assert_fresh(stale):
    assert not stale, "\n".join([*stale, "To mend this: python -m tutorials.tools refresh"])


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, id=p.stem, marks=[pytest.mark.slow] * (p.name[:2] in CHAPTERS_THAT_TRAIN))
        for p in chapters()
    ],
)
def test_chapter_runs_and_shows_what_it_prints(page):
    assert_fresh(rerun(page, optional=False))


@pytest.mark.slow
@pytest.mark.extras
def test_the_pytorch_block_runs():
    pytest.importorskip("torch")
    (page,) = [page for page in chapters() if "requires=torch" in read(page)]
    assert_fresh(rerun(page, optional=True))


@every_chapter
def test_excerpts_are_the_source(page):
    """Needs no run, so the quick tests cover the chapters that train too."""
    for block in blocks(page):
        if "source" in block.flags:
            assert block.body == excerpt(block.flags["source"])


def test_diagrams_are_up_to_date():
    assert_fresh(diagrams.redraw(COURSE / "images"))


@every_page
def test_github_can_render_the_maths(page):
    assert github_math.problems(read(page)) == []


@every_page
def test_links_lead_somewhere(page):
    assert [link for link in links(page) if not (COURSE / link).exists()] == []


def test_the_contents_list_all_thirteen_chapters():
    listed = [link for link in links(COURSE / "README.md") if re.match(r"\d\d-", link)]
    assert listed == [page.name for page in chapters()]
    assert [int(name[:2]) for name in listed] == list(range(1, 14))


@every_chapter
def test_chapter_shows_the_pictures_that_it_draws(page):
    drawn = {f"images/{b.flags['picture']}.png" for b in blocks(page) if "picture" in b.flags}
    assert drawn
    assert drawn <= set(links(page))


def test_every_picture_is_used_and_small():
    used = {link for page in PAGES for link in links(page)}
    for picture in (COURSE / "images").iterdir():
        assert f"images/{picture.name}" in used
        assert picture.stat().st_size < 120_000, picture.name


@every_chapter
def test_chapter_ends_with_its_exercises(page):
    ending = read(page).partition("\n## Exercises\n")[2]
    wanted = EXERCISES.get(int(page.name[:2]), "").split()
    assert re.findall(r"numformer exercises check (\w+)", ending) == wanted
    assert "<summary>Answer</summary>" in ending
    assert not wanted or "(../docs/exercises.md)" in ending
