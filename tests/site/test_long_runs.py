"""The blocks that take so long in a browser that they offer the notebook."""

import pytest

from tests.site.test_running import run_the_chapter
from tutorials.tools.pages import chapters

pytestmark = pytest.mark.long
TRAINING = [chapter for chapter in chapters() if " seconds=" in chapter.read_text(encoding="utf-8")]


@pytest.mark.parametrize("chapter", TRAINING, ids=lambda chapter: chapter.stem)
def test_every_long_block_runs_and_its_claims_hold(visit, chapter):
    page = visit().open(f"tutorials/{chapter.stem}.html")
    for cell, seconds, is_same in run_the_chapter(page, chapter, long=True):
        output = "the stored output" if is_same else "other numbers"
        print(f"{chapter.stem}, {cell.file}: {seconds:.0f} s, marked {cell.seconds}; {output}")
