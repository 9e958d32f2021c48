"""Tasks and hints in Chinese."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from numformer.exercises import languages, starters
from numformer.exercises.syllabus import NUMBERED, exercise_named
from tests.builders import DATA
from tutorials.tools import tasks


def code_in(text):
    """Names with a dot or an underscore in them, which no translation may lose."""
    return {*re.findall(r"[A-Za-z]\w*(?:[._]\w+)+", text, re.ASCII)}


@pytest.mark.parametrize("name", NUMBERED)
def test_a_translation_keeps_the_names_and_its_starter_is_untouched(name):
    english = exercise_named(name, "spring", "2024017")
    chinese = languages.in_language(english, "zh")
    assert len(chinese.hints) == len(english.hints)
    for ours, theirs in zip(
        (english.task, *english.hints), (chinese.task, *chinese.hints), strict=True
    ):
        assert code_in(ours) <= code_in(theirs)
    starter = starters.starter(chinese)
    assert starters.is_untouched(english, starter.encode())
    assert starters.ticket_in(starter) == starters.ticket_in(starters.starter(english))


def test_a_task_that_has_changed_is_shown_in_english_and_named(monkeypatch, tmp_path):
    relu = exercise_named("relu")
    changed = replace(relu, task=relu.task + "Do more.")
    assert languages.in_language(changed, "zh") == changed
    assert languages.stamp(replace(relu, task=relu.task.replace(". ", ".\n"))) == languages.stamp(
        relu
    )

    text, before = languages.CHINESE.read_text(encoding="utf-8"), tasks.stale()
    monkeypatch.setattr(languages, "CHINESE", file := tmp_path / "zh.txt")
    file.write_text(re.sub(r"# relu \| \w+", "# relu | done", text), encoding="utf-8")
    assert "relu is stale: the English has changed" in tasks.stale()
    tasks.fill()
    assert {*tasks.stale()} <= {*before} and "done" not in file.read_text(encoding="utf-8")


def test_a_folder_remembers_its_language_and_keeps_all_work(command):
    command("exercises", "init", "work")
    noted = Path("work/02_linear.py").read_text(encoding="utf-8") + "# mine\n"
    Path("work/02_linear.py").write_text(noted, encoding="utf-8")
    assert "Wrote 52" in command("exercises", "init", "work", "--language", "zh")[1]
    assert Path("work/02_linear.py").read_text(encoding="utf-8") == noted
    assert "Wrote 0" in command("exercises", "init", "work")[1]
    command("exercises", "derive", "3")
    for file in ["03_relu.py", *(path.name for path in Path("work").glob("derive_3_*"))]:
        text = Path("work", file).read_text(encoding="utf-8")
        assert "model-translated" in text and not re.search("the (sum|mean) over", text)
    assert re.match("1. 思路.*model-translated", command("exercises", "hint", "relu")[1], re.DOTALL)
    command("exercises", "init", "work", "--language", "en")
    assert Path("work/03_relu.py").read_text(encoding="utf-8").isascii()


def test_a_folder_of_version_3_opens(command):
    shutil.copytree(DATA / "exercises-v3", "work")
    report = command("exercises", "check", "work")[1]
    assert "1 of 2 passed" in report and "not started" in report
    assert "思路" in command("exercises", "hint", "softmax")[1]
