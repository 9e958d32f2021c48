"""The Chinese tasks and hints, kept in step with the English."""

import re

from numformer.exercises import languages
from numformer.exercises.syllabus import NUMBERED, exercise_named
from tutorials.tools.pages import PageError
from tutorials.tools.twins import DONE


def fill() -> None:
    """Write the stamp of each section that is marked as done."""

    def stamped(heading: re.Match[str]) -> str:
        name, stamp = heading.groups()
        if name not in NUMBERED:
            raise PageError(f"{languages.CHINESE.name}: there is no exercise {name}")
        return f"# {name} | {languages.stamp(exercise_named(name)) if stamp == DONE else stamp}\n"

    text = languages.HEADING.sub(stamped, languages.CHINESE.read_text(encoding="utf-8"))
    languages.CHINESE.write_text(text, encoding="utf-8", newline="\n")


def stale() -> list[str]:
    """The exercises that are shown in English, each with the reason."""
    stamps = dict(languages.HEADING.findall(languages.CHINESE.read_text(encoding="utf-8")))
    return [
        f"{name} is stale: the English has changed"
        if name in stamps
        else f"{name} is not translated yet"
        for name in NUMBERED
        if languages.stamp(exercise_named(name)) not in stamps.values()
    ]
