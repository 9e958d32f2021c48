"""The book, and what holds for every page."""

import json
import re
import shlex
import subprocess
import sys
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

import pytest

from benchmarks import website
from numformer.exercises.syllabus import NAMES
from numformer.exercises.syllabus.derivations import GRADES
from numformer.explorer.lessons import LESSONS
from tests.builders import ROOT
from tests.site.conftest import PHONE, assert_fits_a_phone
from tutorials.tools.pages import chapters

pytestmark = pytest.mark.site


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.ids, self.links = set(), []
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.ids.add(attributes.get("id"))
        self.links += [(tag, attributes[n]) for n in ("href", "src", "action") if n in attributes]


def test_no_link_is_dead_and_nothing_is_loaded_from_elsewhere(site):
    pages = {file.resolve(): Page(file) for file in site.rglob("*.html")}
    assert len(pages) > 50
    for file, page in pages.items():
        for tag, link in page.links:
            parts = urlsplit(link)
            if parts.scheme:
                assert tag == "a", f"{file.name} loads {link}"
                continue
            target = (file.parent / unquote(parts.path)).resolve() if parts.path else file
            assert target.is_file() and target.is_relative_to(site.resolve()), f"{file}: {link}"
            if target.name == "practice.html" and parts.fragment:
                assert parts.fragment.removeprefix("exercise=") in (*NAMES, *GRADES, "derive=1")
            elif parts.fragment and target.name != "explorer.html":
                assert unquote(parts.fragment) in pages[target].ids, f"{file}: {link}"
    for lesson in LESSONS.values():
        chapter, heading = lesson.section.split("#")
        anchor = re.sub("[^a-z0-9]+", "-", heading.lower())
        assert anchor in pages[site.resolve() / "tutorials" / f"{chapter}.html"].ids


def test_the_site_names_no_folder_of_this_computer(site):
    texts = [
        file for file in site.rglob("*.*") if file.suffix in (".html", ".js", ".json", ".ipynb")
    ]
    ours = re.compile(rf"{re.escape(str(ROOT))}|numformer-site-")
    assert [file for file in texts if ours.search(file.read_text(encoding="utf-8"))] == []


def test_every_chapter_is_whole_light_and_fits_a_phone(site, visit, browser, home):
    visitor = visit(**PHONE)
    page = visitor.open("tutorials/index.html")
    for chapter in chapters():
        page.click("a.next-page")
        page.wait_for_url(f"**/{chapter.stem}.html")
        text = chapter.read_text(encoding="utf-8")
        assert page.locator("article details").count() == text.count("<details>")
        assert not re.search(r"\$`|\{math\}|\]\(\S+\.(md|png)", page.text_content("article"))
        assert_fits_a_phone(page, text)
        assert json.loads((site / "notebooks" / f"{chapter.stem}.ipynb").read_bytes())["cells"]
    assert not [url for url in visitor.requests if re.search("/python/|worker|running", url)]
    for folder in (site, site / "zh"):
        for heavy in sorted(folder.glob("tutorials/*.html"), key=lambda f: f.stat().st_size)[-2:]:
            assert website.loaded_by(browser, home + heavy.relative_to(site).as_posix()) < 0.6e6


@pytest.mark.parametrize("options", [PHONE, {"viewport": {"width": 1280, "height": 650}}])
def test_the_front_page_leads_to_the_three_parts_in_one_screen(visit, options):
    page = visit(**options).open("")
    parts = page.locator("nav.parts a").all()
    links = [part.get_attribute("href") for part in parts]
    assert links == ["tutorials/index.html", "explorer.html", "practice.html"]
    box = parts[-1].bounding_box()
    assert box["y"] + box["height"] <= options["viewport"]["height"]


def test_answers_unfold_and_code_is_copied(visit):
    page = visit().open("tutorials/07-attention.html")
    answer = page.locator("details:has(summary:text-is('Answer'))").first
    assert not answer.locator("p").first.is_visible()
    answer.locator("summary").click()
    assert answer.locator("p").first.is_visible()
    page.get_by_role("button", name="Copy").first.click()
    assert page.evaluate("navigator.clipboard.readText()").startswith("import matplotlib")


@pytest.mark.parametrize(
    ("query", "page_and_section", "words"),
    [
        ("square root", "07-attention#why-divide-by-the-square-root-of-d", "square root"),
        ("sqrt", "07-attention#why-divide-by-the-square-root-of-d", "square root"),
        ("RoPE", "15-gpt2-to-llama#rotary-positions", "Rotary"),
        ("layer normalization", "06-add-and-norm#layernorm", "LayerNorm"),
        ("KV cache", "11-decoding#the-cache", "cache"),
        ("ForgetsScale", "07-attention#the-usual-mistake", "ForgetsScale"),
        ("d_products swapaxes", "07-attention#the-usual-mistake", "d_products"),
        ("46 times smaller", "07-attention#exercises", "46 times"),  # in a fold
        ("install", "overview#numformer", "installs"),
    ],
)
def test_search_is_in_the_bar_and_lands_on_the_passage(visit, query, page_and_section, words):
    page = visit(**PHONE).open("tutorials/02-chain-rule.html#exercises")
    page.tap(".bar-of-site input")
    page.keyboard.type(f"{query}\n")
    page.wait_for_selector("#results li")
    assert not re.search(r"\\[a-z]+\{|this-site", page.inner_text("#results"))
    page.click("#results a")
    name, section = page_and_section.split("#")
    page.wait_for_url(f"**/{name}.html?*")
    found = page.wait_for_function("""() => {
        const [range] = CSS.highlights.get("found") ?? [];
        const { top, height } = range?.getBoundingClientRect() ?? {};
        const around = range?.startContainer.parentElement;
        return top > 86 && top + height < innerHeight && around.checkVisibility()
            && [around.closest("section").id, around.closest("h1, h2, p, pre").textContent];
    }""").json_value()
    assert found[0] == section and words in found[1]


def test_a_picture_enlarges_and_suits_the_theme_and_the_menu_closes(visit):
    page = visit(**PHONE, color_scheme="dark").open("tutorials/07-attention.html")
    assert "invert" in page.eval_on_selector("article img", "each => getComputedStyle(each).filter")
    page.tap(".picture")
    assert page.locator("dialog img").bounding_box()["width"] > 2 * 360
    page.tap("dialog button")
    page.tap(".toc-header-icon")
    page.tap(".toc-tree a:text-is('Hiding keys')")
    assert not page.is_checked("#__toc") and not page.locator("dialog").count()


@pytest.mark.parametrize("width", [360, 1100, 1500])
def test_nothing_covers_the_bar_in_the_middle_of_a_chapter(visit, width):
    page = visit(viewport={"width": width, "height": 720}).open("tutorials/07-attention.html")
    page.evaluate("scrollTo({top: 3000, behavior: 'instant'})")
    is_on_top = """each => {
        const { x, y, width, height } = each.getBoundingClientRect();
        return each.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    assert all(each.evaluate(is_on_top) for each in page.locator(".bar-of-site > *").all())


@pytest.mark.parametrize("path", ["docs/overview.html", "zh/docs/teaching.html"])
def test_the_install_command_takes_the_sites_wheel(visit, home, path, tmp_path):
    page = visit().open(path)
    command = page.locator("article pre").first.text_content()
    (arguments,) = re.findall(r"pip (install [^&]*)", command)
    assert f"{home}python/numformer-" in arguments and "this-site" not in page.content()
    pip = [sys.executable, "-m", "pip", *shlex.split(arguments), "--no-deps", "--target", tmp_path]
    subprocess.run(pip, check=True, cwd=tmp_path)
    assert (tmp_path / "numformer" / "exercises" / "zh.txt").is_file()


def test_the_theme_follows_the_system_and_then_the_readers_choice(visit):
    def is_dark(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 100

    visitor = visit(color_scheme="dark")
    front = visitor.open("")
    assert is_dark(front) and is_dark(visitor.open("docs/api.html"))
    front.click("#theme")
    assert not is_dark(front) and not is_dark(visitor.open("docs/api.html"))


@pytest.mark.parametrize("lost", ["pyodide.asm.wasm", "pyodide.mjs", "numformer-*"])
def test_without_python_the_page_says_so_and_the_rest_works(visit, lost):
    visitor = visit()
    visitor.context.route(f"**/{lost}", lambda route: route.abort())
    page = visitor.open("explorer.html")
    page.wait_for_selector("text=Python could not be loaded")
    page.click("#next")
    assert "Source input" in page.inner_text(".stop h2")
    page.fill("#source", "A cat sleeps.")
    page.keyboard.press("Enter")
    page.wait_for_selector("#message:has-text('needs Python')")
    if lost == "numformer-*":
        visitor.context.unroute(f"**/{lost}")
        page.click("text=Try again")
        page.wait_for_selector("#sentence:has-text('Katze')")
    assert all("ERR_FAILED" in fault for fault in visitor.faults)
    visitor.faults.clear()


@pytest.mark.parametrize("name", ["translator", "gpt2"])
def test_a_one_file_model_has_forward_beside_backward_where_there_is_room(site, visit, name):
    for options, is_beside in [
        ({"viewport": {"width": 1280, "height": 650}}, True),
        (PHONE, False),
    ]:
        page = visit(**options).open(f"source/tutorials/one_file/{name}.py.html")
        forward, backward = page.locator(".side-by-side").first.locator("pre").all()
        assert "def forward" in forward.inner_text() and "def backward" in backward.inner_text()
        assert (forward.bounding_box()["y"] == backward.bounding_box()["y"]) == is_beside
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    file = site / "source/tutorials/one_file" / page.get_attribute("a.download", "href")
    assert file.read_bytes() == (ROOT / f"tutorials/one_file/{name}.py").read_bytes()
