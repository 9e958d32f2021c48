"""What the website's pages and the notebooks say for themselves, in Chinese.

The English is the key, so a label that is new or reworded stays English until it is translated.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path

from numformer.browser import exploring
from numformer.browser.practice import NOT_OWN
from numformer.exercises.marking.results import FAILED, NOT_STARTED, PASSED, UNWRITTEN, WAITING
from numformer.explorer.example import CUT_SHORT
from numformer.explorer.standalone import ASSETS
from tutorials.tools.pages import COURSE, PageError
from tutorials.tools.twins import CHINESE

FILE = CHINESE / "labels.json"
Say = Callable[[str], str]

_CALL = re.compile(r'\bt\(\s*((?:"(?:[^"\\]|\\.)*"\s*)+)')  # t("..."), in any of our languages
_FILTER = re.compile(r"\{% filter t %\}(.*?)\{% endfilter %\}", re.DOTALL)
_VERDICTS = ("missing", "of shape {0}", "not finite", "not zero", "off by {0}%")
_STATUSES = [
    *(
        f"{part} {state}"
        for part in ("forward", "backward")
        for state in (PASSED, FAILED, UNWRITTEN)
    ),
    *(f"backward {WAITING}", NOT_STARTED, "unfinished", FAILED, NOT_OWN),
]


def chinese() -> dict[str, str]:
    try:
        return dict(json.loads(FILE.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise PageError(f"{FILE.name}: {error}") from None


def sayer(labels: dict[str, str]) -> Say:
    """A template wraps its long labels, so their line breaks do not count."""
    return lambda label: labels.get(_unwrapped(label), label)


def in_scripts() -> list[str]:
    """What the pages' scripts may look up, but for the explorer's lessons."""
    scripts = [*ASSETS.glob("*.js"), *COURSE.glob("tools/site/scripts/*")]
    return [*_in_files(scripts), *_STATUSES, "Hint"]


def _in_files(files: list[Path]) -> list[str]:
    found = []
    for file in sorted(files):
        text = file.read_text(encoding="utf-8")
        found += [json.loads(re.sub(r'"\s*\n\s*"', "", each)) for each in _CALL.findall(text)]
        found += map(_unwrapped, _FILTER.findall(text))
    return found


def in_use() -> list[str]:
    """Those in the code, and those that Python hands to the explorer for the packaged model."""
    tools = COURSE / "tools"
    files = [*tools.glob("site/templates/*"), tools / "notebooks.py", *tools.glob("site/**/*.py")]
    found = [*in_scripts(), *_in_files(files)]
    walk = exploring.walk("猫", "Katze").told  # which has the note on unknown characters
    found += [stop["title"] for stop in walk["stops"].values()]
    for lesson in walk["lessons"].values():
        found += lesson["says"].values()
        formulas = (line for lines in lesson["formulas"].values() for line in lines)
        found += [line for line in formulas if " for " in line]  # the others have no words
    found += [mistake["description"] for mistake in exploring.mistakes()]
    return [*dict.fromkeys([*found, *walk["notes"], CUT_SHORT, *_VERDICTS])]


def stale() -> list[str]:
    used, known = in_use(), chinese()
    return [f"{label!r} is not translated yet" for label in used if label not in known] + [
        f"{label!r} is gone from the English" for label in known if label not in used
    ]


def _unwrapped(label: str) -> str:
    return re.sub(r"\n +", " ", label)
