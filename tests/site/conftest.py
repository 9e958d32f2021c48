"""The built site, served below a sub-path, in a real Chromium."""

import os
from pathlib import Path

import pytest

from tutorials.tools.__main__ import main
from tutorials.tools.github_math import INLINE
from tutorials.tools.site import driving

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
# All that reaches past the screen's edge, or is wider than its box, with no sign of it.
CUT_OFF = """async () => {
  for (const fold of document.querySelectorAll("details")) fold.open = true;
  await document.fonts.ready;
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  const isCut = (each) => {
    const hides = getComputedStyle(each).overflowX !== "visible";
    const isWide = hides && each.scrollWidth > each.clientWidth + 1;
    if (each.matches(".formula-row")) return isWide;
    const isOut = each.getBoundingClientRect().right > innerWidth;
    return (isWide || isOut) && !each.closest("[data-cut], .katex-mathml, .katex .katex-html *");
  };
  return [...document.querySelectorAll("article *")].filter(isCut).map((each) => each.textContent);
}"""


def assert_fits_a_phone(page, markdown):
    """It has every formula, whole. Wide code and tables say that they scroll."""
    assert page.locator(".formula-row").count() == markdown.count("```math")
    assert page.locator(".katex:not(.formula-row *)").count() == len(INLINE.findall(markdown))
    assert page.evaluate(CUT_OFF) == [], page.url
    assert page.evaluate("document.documentElement.scrollWidth") == 360, page.url


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """NUMFORMER_SITE may name one that is built already."""
    folder = Path(os.environ.get("NUMFORMER_SITE") or tmp_path_factory.mktemp("www") / "course")
    assert folder.exists() or main(["site", "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def home(site):
    with driving.served(site) as address:
        yield address


@pytest.fixture(scope="session")
def browser():
    with driving.chromium() as launched:
        yield launched


class Visitor:
    """A browser with empty storage, in which an error, or a request elsewhere, is noted."""

    def __init__(self, browser, home, **options):
        self.home, self.faults, self.requests = home, [], []
        self.context = browser.new_context(
            permissions=["clipboard-read", "clipboard-write"], **options
        )
        self.context.set_default_timeout(90_000)
        self.context.on("request", lambda request: self.requests.append(request.url))
        self.context.on("weberror", lambda error: self.faults.append(str(error.error)))
        self.context.on("console", lambda m: m.type == "error" and self.faults.append(m.text))
        self.context.on("response", lambda r: r.status >= 400 and self.faults.append(r.url))

    def open(self, path):
        page = self.context.new_page()
        page.goto(path if "://" in path else self.home + path)
        return page

    def assert_all_was_well(self):
        local = (self.home, "blob:", "data:", "file:")
        faults, self.faults = self.faults, []
        assert faults + [url for url in self.requests if not url.startswith(local)] == []


@pytest.fixture
def visit(browser, home):
    visitors = []

    def visit(**options):
        visitors.append(Visitor(browser, home, **options))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.context.close()
        visitor.assert_all_was_well()


@pytest.fixture(scope="module")
def regular(browser, home):
    """One for a whole file of tests, so that Python is loaded once."""
    visitor = Visitor(browser, home)
    yield visitor
    visitor.context.close()
