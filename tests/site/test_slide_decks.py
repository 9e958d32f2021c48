"""The slides, in a browser."""

import re
import zipfile

import pytest

from tests.site.conftest import PHONE
from tutorials.tools.pages import chapters
from tutorials.tools.site import driving

pytestmark = pytest.mark.site

# For each slide that is empty, has small type, or has something outside it: its number, and which.
FAULTS = """(smallest) => {
    document.querySelector("article").classList.add("measured");
    return [...document.querySelectorAll("section")].flatMap((slide, index) => {
        const box = slide.getBoundingClientRect();
        const isOutside = (each) => {
            const { left, right, bottom, width } = each.getBoundingClientRect();
            return width && Math.max(box.left - left, right - box.right, bottom - box.bottom) > 2;
        };
        const sizeOf = (each) => parseFloat(getComputedStyle(each).fontSize);
        const parts = [...slide.querySelectorAll(":is(p, pre, table, img, .katex):not(.notes *)")];
        const faults = {
            empty: !parts.length,
            outside: parts.some(isOutside) || slide.scrollWidth > slide.clientWidth + 2,
            small: parts.some((each) => sizeOf(each) < smallest),
        };
        return Object.keys(faults).filter((name) => faults[name]).map((name) => [index + 1, name]);
    });
}"""


def show(page, address):
    page.goto(address)
    driving.wait_for(page, ".reveal.ready")


def index_of(part):
    return part.locator("xpath=ancestor::section/preceding-sibling::section").count()


@pytest.mark.parametrize("folder", ["", "zh/"])
def test_no_slide_overflows_on_a_projector_or_a_phone(visit, home, folder):
    page = visit().open(f"{folder}slides/index.html")
    decks = page.eval_on_selector_all("article li a", "links => links.map(link => link.href)")
    assert decks == [f"{home}{folder}slides/{chapter.stem}.html" for chapter in chapters()]
    faults = {}
    for deck in decks:
        page.set_viewport_size({"width": 1280, "height": 720})
        show(page, deck)
        faults[deck, "projector"] = page.evaluate(FAULTS, 19)
        page.set_viewport_size(PHONE["viewport"])
        driving.wait_for(page, ".upright")
        faults[deck, "phone"] = page.evaluate(FAULTS, 11)
    found = {where: each for where, each in faults.items() if each}
    assert not found, found


def test_a_chapter_leads_to_its_deck_whose_steps_come_one_at_a_time(visit):
    page = visit().open("tutorials/07-attention.html")
    page.click("text=Its slides")
    driving.wait_for(page, ".reveal.ready")
    first, second = (
        page.locator(f".katex-html .text:has-text('{words}')")
        for words in ("all dot products", "the scores")
    )
    page.goto(f"{page.url.partition('#')[0]}#/{index_of(first)}")
    assert not first.is_visible()
    page.keyboard.press("Space")
    first.wait_for()
    assert not second.is_visible()
    page.click("section.present h2")
    second.wait_for()
    page.click("text=The chapter")
    page.wait_for_url("**/tutorials/07-attention.html")


def test_the_zip_works_with_no_network_and_has_the_speakers_notes(site, visit, tmp_path):
    with zipfile.ZipFile(site / "slides" / "slides.zip") as archive:
        archive.extractall(tmp_path)
    decks = sorted(tmp_path.rglob("*.html"))
    assert len(decks) == 2 * len(chapters())
    for deck in decks:
        links = re.findall(r'(?:href|src)="([^"?]+)"', deck.read_text(encoding="utf-8"))
        assert [link for link in links if not (deck.parent / link).is_file()] == []
    assert "reveal.js" in (tmp_path / "app" / "licences.txt").read_text(encoding="utf-8")

    visitor = visit(offline=True)
    page = visitor.context.new_page()
    show(page, (tmp_path / "slides" / "07-attention.html").as_uri())
    with page.expect_popup() as speaker:
        page.click("text=Speaker notes")
    speaker.value.wait_for_selector(".speaker-controls-notes:has-text('the one place')")
    page.keyboard.press("End")
    speaker.value.frame_locator("#current-slide iframe").locator(".present .is-question").wait_for()
    assert all(url.startswith(tmp_path.as_uri()) for url in visitor.requests)


def test_the_print_view_has_a_page_for_each_slide_with_all_its_steps(visit, home):
    page = visit().context.new_page()
    show(page, f"{home}slides/15-gpt2-to-llama.html")
    slides = page.locator("section").count()
    page.click("text=Print view")
    driving.wait_for(page, ".pdf-page")
    assert page.locator(".fragment").count() == page.locator(".fragment.visible").count() > slides
    assert page.evaluate(FAULTS, 19) == []
    pdf = page.pdf(prefer_css_page_size=True)
    assert len(re.findall(rb"/Type\s*/Page\b", pdf)) == slides > 20
