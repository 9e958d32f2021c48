"""The Chinese pages have the English code, and the tool follows every kind of English edit."""

import json
import re

import pytest

from numformer.gradcheck.explain import sentences
from numformer.text.scoring import HAN
from tutorials.tools import __main__ as command
from tutorials.tools import github_math, labels
from tutorials.tools.pages import COURSE, Block, PageError, chapters, parse
from tutorials.tools.site.editions import ChineseEdition
from tutorials.tools.site.staging import stage
from tutorials.tools.twins import CHINESE, Twin, twins

every_twin = pytest.mark.parametrize("twin", twins(), ids=lambda twin: twin.path.stem)
ENGLISH = """# 1. Title

[Contents](README.md)

## Forward

Take $`a`$ from $`b`$,
like this:

```python
# a comment, and no heading
x = 1
```

Then look.

![A line](images/line.png)

## Backward

Go back.

```math
c
```
"""
TRANSLATIONS = {
    "# 1. Title\n": "# 1. 标题\n",
    "## Forward": "## 前向",
    "Take $`a`$ from $`b`$,\nlike this:": "从 $`b`$ 中减去 $`a`$：",
    "Then look.": "再看图。",
    "A line": "一条线",
    "## Backward": "## 反向",
    "Go back.": "往回走。\n\n### 译注\n\n只有中文版才有。",
    "untranslated": "done",
}


def read(path):
    return path.read_text(encoding="utf-8")


def edit(path, old, new):
    assert old in read(path)
    path.write_text(read(path).replace(old, new), encoding="utf-8")


def blocks(path):
    return [str(piece) for piece in parse(read(path)) if isinstance(piece, Block)]


def prose(path):
    return "".join(piece for piece in parse(read(path)) if isinstance(piece, str))


@pytest.fixture
def pair(tmp_path):
    (tmp_path / "zh").mkdir()
    english, chinese = tmp_path / "01-page.md", tmp_path / "zh" / "01-page.md"
    english.write_text(ENGLISH, encoding="utf-8")
    twin = Twin(english, chinese, {tmp_path / "README.md": tmp_path / "zh" / "README.md"})
    twin.fill()
    assert len(twin.stale()) == 3
    for old, new in TRANSLATIONS.items():
        edit(chinese, old, new)
    assert "marked as done" in twin.differences()[0]
    twin.fill()
    assert twin.stale() == twin.differences() == []
    return twin


def test_every_chapter_has_a_twin_and_every_twin_an_original():
    assert {twin.original for twin in twins()} > set(chapters())
    assert {twin.path for twin in twins()} >= set(CHINESE.glob("*.md"))


@every_twin
def test_code_outputs_formulas_and_pictures_are_the_english_ones(twin):
    assert twin.differences() == [], "To mend this: python -m tutorials.tools chinese"
    ours, theirs = (
        [re.sub(r"\\text\{[^{}]*\}", "words", block) for block in blocks(page)]
        for page in (twin.path, twin.original)
    )
    assert ours == theirs


def test_the_words_in_a_formula_are_translated_and_its_names_are_not(pair):
    formula = "```math\nW_\\text{up} \\text{ and so } x\n```\n"
    pair.original.write_text(f"# One\n\nWords.\n\n{formula}", encoding="utf-8")
    pair.path.write_text("# 一\n<!-- original: One | done -->\n\n文字。\n", encoding="utf-8")
    pair.fill()
    assert formula.replace("and so", "因此") in read(pair.path)


@every_twin
def test_a_twin_says_what_it_is_and_github_can_show_it(twin):
    notice = read(twin.path).split("\n\n")[1]
    assert "model-translated" in notice and f"]({twin.way_back})" in notice
    assert (twin.path.parent / twin.way_back).resolve() == twin.original
    links = re.findall(r"\]\((?!https?:)([^)#]+)", github_math.INLINE.sub("", prose(twin.path)))
    assert [link for link in links if not (twin.path.parent / link).exists()] == []
    if twin.original.parent == COURSE:  # the others have dollars in commands
        assert github_math.problems(read(twin.path)) == []


@every_twin
def test_no_emphasis_is_broken_by_chinese_punctuation(twin):
    """Markdown leaves stars alone that stand between punctuation inside and a letter outside."""
    text = re.sub(r"`[^`]*`", "x", prose(twin.path))
    emphasised = re.finditer(r"(?s)(?<=(.))\*\*([^*]+)\*\*(?=(.))", text)
    broken = [
        found[0]
        for found in emphasised
        if any(
            o.isalnum() and not i.isalnum()
            for o, i in [(found[1], found[2][0]), (found[3], found[2][-1])]
        )
    ]
    assert broken == []


def test_both_glossaries_give_a_term_the_same_chinese():
    row = r"(?m)^\| (.*?) \| (.*?) \| .* \| \d+ \|$"
    english, chinese = (dict(re.findall(row, read(f / "README.md"))) for f in (COURSE, CHINESE))
    shared = english.keys() & chinese.keys()
    assert len(shared) > 90 and [term for term in shared if english[term] != chinese[term]] == []


def test_the_table_of_diagnoses_quotes_the_checker():
    table = read(CHINESE / "exercises.md").partition("| 诊断里有 |")[2].partition("\n\n")[0]
    quoted = re.findall(r"`([^`]+)`", " ".join(re.findall(r"(?m)^\| (.*?) \|", table)))
    said = " ".join(sentences._SENTENCES.values())
    assert len(quoted) > 20 and [words for words in quoted if words not in said] == []


def test_a_label_keeps_its_blanks_and_links():
    def fixed(label):
        return sorted(re.findall(r'\{\d\}|href="[^"]*"', label))

    assert [key for key, said in labels.chinese().items() if fixed(key) != fixed(said)] == []
    assert labels.sayer({"One two.": "一二。"})("One\n    two.") == "一二。"
    assert labels.sayer({})("New.") == "New."


def test_labels_that_are_new_or_gone_are_named(monkeypatch):
    known = dict.fromkeys(labels.in_use(), "译文")
    for label in ["Look inside", "Download my work", "Cross-attention", "Backward skips the ReLU."]:
        del known[label]  # from a script, a template, a stop and the catalogue
    monkeypatch.setattr(labels, "chinese", lambda: known | {"Old": "旧"})
    *new, gone = labels.stale()
    assert len(new) == 4 and "'Look inside' is not" in new[0] and "'Old' is gone" in gone


def test_a_new_twin_links_from_its_own_folder_and_filling_again_changes_nothing(pair):
    text = read(pair.path)
    assert "[Contents](README.md)" in text and "![一条线](../images/line.png)" in text
    pair.fill()
    assert read(pair.path) == text
    assert pair.headings() == [
        ("1. 标题", "1. Title", 0),
        ("前向", "Forward", 1),
        ("反向", "Backward", 2),
        ("译注", "", None),
    ]


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("x = 1", "x = 2", "x = 2"),
        (
            "x = 1\n```\n",
            "x = 1\n```\n\n```text output\n1\n```\n",
            "```text output\n1\n```\n\n再看图",
        ),
        ("\nc\n", "\nd\n", "```math\nd\n"),
        ("$`a`$", r"$`\alpha`$", r"从 $`b`$ 中减去 $`\alpha`$"),
        ("line.png", "curve.png", "![一条线](../images/curve.png)"),
    ],
)
def test_what_is_copied_follows_the_english_and_leaves_the_prose_fresh(pair, old, new, shown):
    edit(pair.original, old, new)
    assert len(pair.differences()) == 1
    pair.fill()
    assert shown in read(pair.path) and pair.stale() == pair.differences() == []


@pytest.mark.parametrize(("old", "new"), [("x = 1", "x = 9"), ("$`a`$", "$`z`$"), ("line.", "z.")])
def test_a_change_to_the_twins_copy_is_found_and_undone(pair, old, new):
    text = read(pair.path)
    edit(pair.path, old, new)
    assert pair.differences() == ['"前向" ("Forward") differs in its code, pictures or formulas']
    pair.fill()
    assert read(pair.path) == text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Then look.", "Then look twice."),
        ("## Forward", "## Onward"),
        ("A line", "A curve"),
        ("$`b`$,", "$`b`$ and $`c`$,"),
    ],
)
def test_an_english_edit_makes_one_section_stale_and_fails_nothing(pair, old, new):
    edit(pair.original, old, new)
    (stale,) = pair.stale()
    assert stale.startswith('"前向" (') and "is stale" in stale and pair.differences() == []
    assert pair.marked().count("已过时") == 1
    assert "## 前向\n\n> **本节的译文已过时**：[英文原文](../01-page.md)" in pair.marked()
    pair.fill()
    assert pair.stale() == [stale] and "从 $`b`$ 中减去 $`a`$" in read(pair.path)


def test_other_line_breaks_or_another_order_make_nothing_stale(pair):
    top, forward, backward = re.split("(?=\n## )", ENGLISH.replace(",\nlike", ", like"))
    pair.original.write_text(top + backward + forward, encoding="utf-8")
    assert pair.stale() == [] and pair.differences()
    pair.fill()
    assert blocks(pair.path) == blocks(pair.original) and pair.differences() == []
    assert [heading for heading, *_ in pair.headings()] == ["1. 标题", "反向", "译注", "前向"]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("Then look.", "First:\n\n```python\ny = 2\n```\n\nThen look.", "is stale"),
        ("Take ", "First:\n\n```python\ny = 2\n```\n\nTake ", "is stale"),
        ("(README.md)\n", "(README.md)\n\n```sh\nls\n```\n", "is stale"),
        ("\n```math\nc\n```\n", "", "is stale"),
        (
            "## Backward",
            "## New\n\nWords.\n\n```python\ny = 2\n```\n\n## Backward",
            "not translated",
        ),
        (ENGLISH[ENGLISH.index("\n## Backward") :], "", "is gone"),
    ],
)
def test_blocks_and_sections_come_and_go_and_no_chinese_is_lost(pair, old, new, why):
    written = re.findall(f"{HAN}+", read(pair.path))
    edit(pair.original, old, new)
    assert pair.differences()
    pair.fill()
    assert blocks(pair.path) == blocks(pair.original) and pair.differences() == []
    assert re.findall(f"{HAN}+", read(pair.path)) == written
    (stale,) = pair.stale()
    assert why in stale and pair.marked().count("> **本节") == 1


def test_a_section_that_nobody_has_begun_follows_the_english(pair):
    text, new = read(pair.path), "\n## New\n\nIt is 0.1, as [above](#forward).\n"
    pair.original.write_text(ENGLISH + new, encoding="utf-8")
    pair.fill()
    edit(pair.original, "0.1", "0.5")
    assert "It is 0.5, as [above](../01-page.md#forward)." in pair.marked()
    pair.original.write_text(ENGLISH, encoding="utf-8")
    pair.fill()
    assert read(pair.path) == text


def test_a_section_that_went_and_came_back_is_stale_since_its_blocks_have_moved(pair):
    pair.original.write_text(ENGLISH.partition("\n## Backward")[0], encoding="utf-8")
    pair.fill()
    assert "已经没有这一节" in pair.marked()
    pair.original.write_text(ENGLISH, encoding="utf-8")
    pair.fill()
    assert pair.stale() == ['"反向" ("Backward") is stale: the English has changed']


def test_done_stamps_one_section_unless_its_formulas_are_wrong(pair):
    edit(pair.original, "$`b`$,", "$`b`$ and $`c`$,")
    edit(pair.original, "Go back.", "Return.")
    edit(pair.path, re.search(r"Forward \| \w+", read(pair.path))[0], "Forward | done")
    before = read(pair.path)
    with pytest.raises(PageError, match=r"must have \$`c`\$"):
        pair.fill()
    assert read(pair.path) == before
    edit(pair.path, "从 $`b`$", "从 $`b`$ 和 $`c`$")
    pair.fill()
    assert [stale[:4] for stale in pair.stale()] == ['"反向"'] and " | 2 3 1 -->" in read(pair.path)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (" $`a`$", "", "as many formulas as the English, 2"),
        ("从 $`b`$ 中减去 $`a`$", "把 $`a`$ 从 $`b`$ 中减去", "in a new order"),
        ("| 2 1 -->", "| 2 7 -->", "damaged"),
        ("Forward |", "Forward", "damaged"),
        ("x = 1\n```\n", "x = 1\n", "a fence is missing"),
        ("：\n\n```python", "：\n```python", "empty line before"),
    ],
)
def test_a_damaged_twin_is_refused_and_left_alone(pair, old, new, complaint):
    edit(pair.path, old, new)
    text = read(pair.path)
    with pytest.raises(PageError, match=complaint):
        pair.fill()
    assert read(pair.path) == text


def test_a_twin_saved_by_notepad_reads_the_same(pair):
    text = read(pair.path)
    pair.path.write_text(text.rstrip(), encoding="utf-8-sig", newline="\r\n")
    assert pair.stale() == pair.differences() == []


def test_the_command_names_stale_prose_and_fails_only_on_what_differs(pair, monkeypatch, capsys):
    monkeypatch.setattr(command, "COURSE", pair.original.parent / "tutorials")
    monkeypatch.setattr(command, "chapters", lambda: [pair.original])
    monkeypatch.setattr(command, "CHINESE", pair.path.parent)
    monkeypatch.setattr(command, "twins", lambda: [pair])
    monkeypatch.setattr(command, "rerun", lambda path, write: [])
    edit(pair.original, "Go back.", "Return.")
    assert command.main(["check", "1"]) == 0
    assert 'zh/01-page.md: "反向" ("Backward") is stale' in capsys.readouterr().out
    edit(pair.original, "x = 1", "x = 2")
    assert command.main(["check", "1"]) == 1 and "differs" in capsys.readouterr().err
    assert command.main(["chinese"]) == 0 and "x = 2" in read(pair.path)
    edit(pair.path, "x = 2", "x = 2  # 我的注释")
    assert command.main(["chinese"]) == 0 and "had: x = 2  # 我的注释" in capsys.readouterr().out
    pair.path.with_name("01-old-name.md").touch()
    assert command.main(["chinese"]) == 1 and "01-old-name.md" in capsys.readouterr().err


def test_a_chinese_notebook_has_chinese_prose_and_the_english_ones_code(tmp_path):
    cells = {}
    for language, flags in [("en", []), ("zh", ["--chinese"])]:
        assert command.main(["notebooks", "7", "--out", str(tmp_path / language), *flags]) == 0
        cells[language] = json.loads(read(tmp_path / language / "07-attention.ipynb"))["cells"]
    english, chinese = (
        [re.sub("# @title.*", "", c["source"]) for c in each if c["cell_type"] == "code"]
        for each in cells.values()
    )
    chinese.remove("%numformer exercises init notebook-work --language zh")
    assert any(code.startswith("%%exercise masks") and "掩码" in code for code in chinese)
    task = re.compile(r'(?<=\n)""".*?"""', re.DOTALL)
    assert [task.sub("", code) for code in english] == [task.sub("", code) for code in chinese]
    text = "".join(c["source"] for c in cells["zh"] if c["cell_type"] == "markdown")
    assert "一道练习" in text and "model-translated" in text and "data:image/png" in text
    assert not re.search(r"<!--|\.md\)|\$`|练习指南", text)


def test_the_site_marks_a_stale_section_with_a_way_to_the_english(tmp_path, monkeypatch):
    original = chapters()[6]
    read = type(original).read_text

    def edited(path, *arguments, **options):
        text = read(path, *arguments, **options)
        return (
            text.replace("## Hiding keys\n\n", "## Hiding keys\n\nNew. ")
            if path == original
            else text
        )

    monkeypatch.setattr(type(original), "read_text", edited)
    stage(tmp_path, "a.whl", "", ChineseEdition({}))
    text = (tmp_path / "tutorials" / original.name).read_text(encoding="utf-8")
    link = '<a class="language" href="../../tutorials/07-attention.html">'
    assert f"## 遮蔽一些键\n\n> **本节的译文已过时**：{link}" in text
