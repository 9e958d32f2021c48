"""The Chinese edition, in a browser."""

import re

import pytest

from numformer.explorer.lessons import LESSONS
from numformer.layers import PreNorm
from tests.builders import ROOT
from tests.exercises.attempts import right
from tests.site.conftest import PHONE, assert_fits_a_phone
from tutorials.tools import labels
from tutorials.tools.site import driving
from tutorials.tools.site.editions import ChineseEdition
from tutorials.tools.twins import twins

pytestmark = pytest.mark.site
PROSE = """() => {
    const copy = document.querySelector("article").cloneNode(true);
    for (const each of copy.querySelectorAll("pre, code, .katex")) each.remove();
    return copy.textContent;
}"""


def test_every_twin_is_whole_and_fits_a_phone(visit):
    page = visit(**PHONE).open("zh/")
    home, edition = page.url, ChineseEdition({})
    for twin in twins():
        path = edition.staged(twin.original.relative_to(ROOT).as_posix())
        page.goto(f"{home}{path[:-3]}.html")
        text = twin.marked()
        assert page.get_attribute("html", "lang") == "zh-CN"
        assert not re.search(r"\*\*|\$`|\{math\}|\]\(", page.evaluate(PROSE)), path
        original = page.locator("blockquote:has-text('model-translated') a")
        assert original.evaluate("link => link.href") == page.url.replace("/zh/", "/")
        assert_fits_a_phone(page, text)


@pytest.mark.parametrize("path", ["tutorials/index.html", "index.html"])
@pytest.mark.parametrize("folder", ["", "zh/"])
def test_nothing_in_the_bar_overlaps_on_a_phone(visit, folder, path):
    page = visit(**PHONE).open(folder + path)
    boxes = [each.bounding_box() for each in page.locator(".bar-of-site > *").all()]
    assert all(a["x"] + a["width"] < b["x"] for a, b in zip(boxes, boxes[1:], strict=False))


@pytest.mark.parametrize("options", [PHONE, {"viewport": {"width": 1280, "height": 720}}])
def test_the_switch_keeps_the_place_in_a_chapter(visit, options):
    page = visit(**options).open("tutorials/04-softmax-and-loss.html")
    picture = "#label-smoothing img"
    page.eval_on_selector(picture, "each => each.scrollIntoView({behavior: 'instant'})")
    for folder in ["zh/", ""]:
        page.click("#language")
        page.wait_for_url(f"**/{folder}tutorials/04-*#label-smoothing")
        is_near = "each => Math.abs(document.querySelector(each).getBoundingClientRect().top) < 250"
        page.wait_for_function(is_near, arg=picture, timeout=5000)
        assert ("/zh/" in page.url) == bool(folder)


@pytest.mark.parametrize(
    ("query", "found", "absent"),
    [
        ("束搜索", "11. 解码", "7. 注意力与两种掩码"),
        ("旋转位置编码", "15. 从 GPT-2 到 Llama", "5. 词元、嵌入与位置"),
        ("熵", "4. softmax 与损失", "7. 注意力与两种掩码"),
        ("LoRA的梯度", "17. 微调", "Commands"),
    ],
)
def test_search_finds_chinese_words_from_either_language(visit, query, found, absent):
    page = visit().open(f"search.html?q={query}")
    page.wait_for_selector("#summary:has-text('最相关')")
    titles = [text.split(" › ")[0] for text in page.locator("#results a").all_inner_texts()]
    assert found in titles[:3] and absent not in titles
    assert page.locator("#results mark").count()


def test_search_falls_back_on_parts_and_its_switch_stays_in_english(visit):
    page = visit().open("zh/search.html?q=学习率预热的ＢＬＥＵ")
    page.wait_for_selector("#results a:has-text('10. 训练')")
    page.click("#language")
    page.wait_for_selector("h1:text-is('Search')")


def test_the_explorer_speaks_chinese_and_the_switch_keeps_its_stop(visit):
    place = "#stop=decoder.layers.1.feed_forward&going=back&mistake=pre-norm-1&place=everywhere"
    page = visit().open(f"explorer.html{place}")
    page.click("#language")
    assert page.url.endswith(f"zh/explorer.html{place}")
    page.wait_for_selector(".stop .spoiled:has-text('相差')")
    assert "前馈块" in page.inner_text(".stop h2") and page.inner_text("#next") == "下一站 →"
    assert page.inner_text(".stop .says") == labels.sayer(labels.chinese())(
        LESSONS[PreNorm].returning
    )
    page.click(".derived a")
    page.wait_for_url("**/zh/tutorials/06-add-and-norm.html#putting-them-together-in-two-ways")
    assert page.inner_text("section:target > h2").startswith("两种组合方式")


def test_work_begun_in_english_is_checked_in_chinese(visit):
    page = visit().open("practice.html#exercise=relu")
    page.focus(".cm-content")
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(f"# 我的答案\n{right('relu')}")
    page.click("#language")
    page.wait_for_selector("#chapter a:text-is('阅读第 3 章')")
    page.click("#hint")
    assert "非线性层" in page.inner_text("#task") and "1. 思路" in page.inner_text("#help")
    driving.wait_for_python(page)
    page.click("text='检查'")
    assert page.inner_text("#result h2") == "✓ 通过"
