"""The text that a student is given: starters, hints and solutions."""

import ast
import inspect
import re
import textwrap
import threading
import warnings
from functools import cache, lru_cache, partial
from typing import Any

from numformer.exercises.languages import NOTICE, said
from numformer.exercises.starters.earlier import earlier_starters
from numformer.exercises.starters.from_source import TO_WRITE, standalone
from numformer.exercises.syllabus.effort import CORE
from numformer.exercises.syllabus.exercise import CHAPTERS, SUSPECT, Exercise
from numformer.support.errors import InputError

HINT_STEPS = ("The idea", "The shapes", "The formula")
TICKET = "Ticket: "
_ROOM_FOR_COMMENTS = 8_000  # bytes
_PARSING = threading.Lock()  # neither the parser nor the warning filters are safe in threads


def starter(exercise: Exercise, *, commands: bool = True) -> str:
    """Without `commands`, it is for a place that has its own way to check and to give hints."""
    name, say = exercise.name, partial(said, exercise)
    heading = f"{name} (chapter {exercise.chapter})" if exercise.tutorial else name
    lines = [heading, "", inspect.cleandoc(exercise.task), ""]
    if exercise.language in NOTICE:
        lines.append(NOTICE[exercise.language])
    if exercise.minutes:
        core = say(" This is a core exercise.") if name in CORE else ""
        lines.append(say("Time:   about {} minutes (an estimate).", exercise.minutes) + core)
    if commands:
        if chapter := CHAPTERS.get(exercise.chapter):
            lines.append(say("Read:   tutorials/{}, in the numformer repository", chapter))
        lines.append(say("Check:  {}", f"numformer exercises check {name}"))
        if exercise.hints:
            lines.append(say("Stuck:  {}", f"numformer exercises hint {name}"))
    if exercise.ticket:
        student = "".join(filter(str.isprintable, exercise.student))[:60]
        lines.append(f"{TICKET}{exercise.ticket} (dealt to {student})")
    return _with_docstring("\n".join(lines), starter_code(exercise))


def solution(exercise: Exercise) -> str:
    """A whole file, which passes in the starter's place."""
    if exercise.expected:
        raise InputError(f"{exercise.name} was set by your instructor, who has its solution")
    if exercise.ticket:
        raise InputError(
            f"{exercise.name} was dealt to your id, so its answer is not shown. "
            f"`numformer exercises hint {exercise.name} 3` lists what to look for."
        )
    heading = f"{exercise.name}: our solution"
    if exercise.suspect:
        heading += f"\n\nThe mistake: {exercise.mistake}\nHere is the library's own layer."
    return _with_docstring(heading, solution_code(exercise))


def solution_code(exercise: Exercise) -> str:
    return exercise.solution_code or _cut(tuple(exercise.targets.items()), False)


def hints(exercise: Exercise, steps: int) -> str:
    """The first `steps` hints, and how to ask for more."""
    titles, say, blocks = hint_titles(exercise), partial(said, exercise), []
    for number, title, text in zip(range(1, steps + 1), titles, exercise.hints, strict=False):
        filled = textwrap.fill(text, 85) if exercise.language == "en" else text  # by its translator
        blocks.append(f"{number}. {title}\n{textwrap.indent(filled, '   ')}")
    if exercise.language in NOTICE:
        blocks.append(NOTICE[exercise.language])
    if steps < len(exercise.hints):
        command = f"numformer exercises hint {exercise.name} {steps + 1}"
        blocks.append(say("Still stuck? {}: {}", titles[steps], command))
    elif not (exercise.ticket or exercise.expected):
        command = f"numformer exercises solution {exercise.name}"
        blocks.append(say("Still stuck? {}: {}", say("Ours"), command))
    return "\n\n".join(blocks) or f"{exercise.name} has no hints."


def hint_titles(exercise: Exercise) -> list[str]:
    if exercise.expected:
        return ["Hint"] * len(exercise.hints)
    return [said(exercise, step) for step in HINT_STEPS]


def ticket_in(source: str) -> tuple[str, str]:
    """The code that dealt work was handed out with, and the id beside it, if they are left."""
    found = re.search(rf"^{TICKET}(\w+)(?: \(dealt to (.*)\))?", source, re.MULTILINE)
    return (found[1], found[2] or "") if found else ("", "")


def is_untouched(exercise: Exercise, source: bytes | str) -> bool:
    """Is the code still a starter's? Comments, layout and the task's wording do not count."""
    issued = [starter_code(exercise), *earlier_starters(exercise.name, starter_code(exercise))]
    if len(source) > len(issued[0]) + len(exercise.task) + _ROOM_FOR_COMMENTS:
        return False
    return _statements(source) in map(_statements, issued)


def parsed(source: str | bytes) -> ast.Module | None:
    """None for what is no Python, or has a line so long that it could overflow the parser."""
    tree = _parse(source)
    return tree if isinstance(tree, ast.Module) else None


def syntax_error_in(source: str) -> SyntaxError | None:
    error = _parse(source)
    return error if isinstance(error, SyntaxError) else None


def _parse(source: str | bytes) -> ast.Module | Exception | None:
    if max(map(len, source.splitlines()), default=0) > _ROOM_FOR_COMMENTS:
        return None
    with _PARSING, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the student's escape sequences, for instance
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return error


@lru_cache(maxsize=512)
def _statements(source: str | bytes) -> str | None:
    if not (tree := parsed(source)):
        return None
    try:
        code = ast.unparse(ast.Module(tree.body[1:] if ast.get_docstring(tree) else tree.body, []))
    except (RecursionError, ValueError):
        return None
    return re.sub(r"(?m)^( +)(\w+) = (.*)\n\1return \2$", r"\1return \3", code)  # as in version 0.1


def starter_code(exercise: Exercise) -> str:
    if exercise.suspect:
        return _cut(((SUSPECT, exercise.suspect),), False)
    return exercise.starter_code or _cut(tuple(exercise.targets.items()), True)


def to_write(exercise: Exercise) -> tuple[str, ...]:
    """The methods that the starter leaves empty."""
    return ("backward",) if exercise.forward_is_given or exercise.suspect else TO_WRITE


@cache
def _cut(targets: tuple[tuple[str, Any], ...], blank: bool) -> str:
    with _PARSING:
        return standalone(dict(targets), blank=blank)


def _with_docstring(text: str, code: str) -> str:
    end = "\n" if "\n" in text else "."
    raw = "r" * ("\\" in text)  # so that an instructor's TeX reads as it was written
    text = text.replace('"""', "'''")
    return f'{raw}"""{text}{end}"""\n\n{code}'
