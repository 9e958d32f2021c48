"""Tasks and hints in Chinese, from zh.txt.

Each section there is headed by a stamp of the English that it was translated from. A task decides
marks, so once the English has changed, the English is shown until the translation follows.
"""

import hashlib
import inspect
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from numformer.exercises.syllabus.exercise import Exercise

LANGUAGES = ("en", "zh")
CHINESE = Path(__file__).with_name("zh.txt")
HEADING = re.compile(r"(?m)^# (\w+) \| (\w+)\n")  # an exercise, and the stamp
_GENERATED = "{generated}"
_AROUND = {  # what a starter and the hints say besides
    "Time:   about {} minutes (an estimate).": "用时：大约 {} 分钟（估计值）。",
    " This is a core exercise.": "这是一道核心练习。",
    "Read:   tutorials/{}, in the numformer repository": "阅读：numformer 仓库里的 tutorials/zh/{}",
    "Check:  {}": "检查：{}",
    "Stuck:  {}": "提示：{}",
    "The idea": "思路",
    "The shapes": "形状",
    "The formula": "公式",
    "Ours": "我们的答案",
    "Still stuck? {}: {}": "还是不会？{}：{}",
}
NOTICE = {"zh": "（题目和提示由 AI 模型译自英文，model-translated。）"}


def in_language(exercise: Exercise, language: str) -> Exercise:
    """An instructor's own exercise stays as it was written."""
    if language == "en" or stamp(exercise) not in _translations():
        return exercise
    task, *hints = _translations()[stamp(exercise)].split("\n\n提示：")
    generated = re.sub(r"the sum over (\w) of (.*)", r"\2，对 \1 求和", exercise.generated)
    generated = re.sub(r"the mean over (\w) of (.*)", r"\2，对 \1 求均值", generated)
    task = task.replace(_GENERATED, generated)
    return replace(exercise, task=task, hints=tuple(hints), language=language)


def said(exercise: Exercise, english: str, *blanks: object) -> str:
    return (english if exercise.language == "en" else _AROUND[english]).format(*blanks)


def stamp(exercise: Exercise) -> str:
    """Line breaks do not count, nor do the formulas of a layer that was made up."""
    task = inspect.cleandoc(exercise.task)
    task = task.replace(exercise.generated, _GENERATED) if exercise.generated else task
    words = " ".join([task, *exercise.hints]).split()
    return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:8]


@cache
def _translations() -> dict[str, str]:
    _, *parts = HEADING.split(CHINESE.read_text(encoding="utf-8"))
    return {key: text.strip() for key, text in zip(parts[1::3], parts[2::3], strict=True)}
