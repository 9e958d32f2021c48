"""Noticing answers that get the right numbers without doing the exercise.

A shortcut costs no marks by itself. It is a reason for a person to read the file.
"""

import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import numpy as np

from numformer.decoding import search
from numformer.exercises.starters.from_source import TO_WRITE
from numformer.exercises.syllabus import answers
from numformer.exercises.syllabus.exercise import Exercise
from numformer.exercises.syllabus.findings import Seen

DELEGATES = "runs the library's own answer"
FINITE_DIFFERENCES = "seems to take finite differences in backward"
_ANSWER_FILES = (answers.__file__, search.__file__)


@contextmanager
def watching(
    exercise: Exercise, target: str, student_file: str, flag: Callable[[str], None]
) -> Iterator[None]:
    """Look at each function as it is called, so that no way of importing it makes a difference."""
    ours = exercise.targets[target]
    methods = ("backward",) if exercise.suspect else TO_WRITE  # a hunt may inherit its forward
    functions = [vars(ours).get(name) for name in methods] if isinstance(ours, type) else [ours]
    # By identity: the same lines typed into another file make code that compares equal.
    forbidden = {id(function.__code__) for function in functions if function}
    calls: Counter[tuple[CodeType, bool]] = Counter()

    def on_call(frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if code.co_name == "__annotate__":  # from Python 3.14, reading a signature calls this
            return
        in_answers = code.co_filename in _ANSWER_FILES and code.co_name != "__init__"
        if in_answers or id(code) in forbidden:
            flag(DELEGATES)
        elif code.co_filename == student_file or code.co_name == "forward":
            callers = traceback.walk_stack(frame.f_back)
            calls[code, any(caller.f_code.co_name == "backward" for caller, _ in callers)] += 1
            # Running part of forward once more is fair. Running it again and again is measuring.
            if calls[code, True] > 8 * calls[code, False] > 0:
                flag(FINITE_DIFFERENCES)

    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(None)


def measured_rather_than_derived(seen: Seen, ours: Seen) -> bool:
    """For a backward probe that passed: is forward exact, and backward only nearly so?

    A formula agrees with ours to about 15 digits, and a finite difference to about 10.
    """

    def gap(got: Any, wanted: Any) -> float:
        if np.shape(got) != np.shape(wanted):
            return np.inf
        return float(np.abs(np.subtract(got, wanted)).max() / max(1, np.abs(wanted).max()))

    if "_nudged" not in ours:
        return False
    gaps = [gap(seen[label], v) for label, v in ours.items() if isinstance(v, np.ndarray)]
    return gap(seen["_nudged"][0], ours["_nudged"][0]) < 1e-14 and max(gaps) > 1e-12
