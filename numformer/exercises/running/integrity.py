"""Noticing answers that get the right numbers without doing the exercise.

A shortcut costs no marks by itself. It is a reason for a person to read the file.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import numpy as np

from numformer.decoding import search
from numformer.exercises.starters import to_write
from numformer.exercises.syllabus import answers, later_answers
from numformer.exercises.syllabus.derivations import is_derivation
from numformer.exercises.syllabus.exercise import Exercise
from numformer.exercises.syllabus.findings import Seen
from numformer.support.objects import is_foreign

DELEGATES = "runs the library's own answer"
FINITE_DIFFERENCES = "seems to take finite differences in backward"
AUTOGRAD = "seems to use an autograd"
ROUNDS = "asks for float32 in backward"  # which is no fault, and explains an inexact gradient
_ANSWER_FILES = (answers.__file__, later_answers.__file__, search.__file__)
# An autograd is a known library, or any class of one's own that does arithmetic in place of arrays.
_ENGINES = ("torch", "jax", "autograd", "tensorflow", "tinygrad", "micrograd")
_GRADIENTS = {"backward", "grad", "gradient", "vjp", "value_and_grad"}
_OPERATORS = {f"__{name}__" for name in ("add", "mul", "rmul", "matmul", "array_ufunc")}


@contextmanager
def watching(
    exercise: Exercise, target: str, student_file: str, flag: Callable[[str], None]
) -> Iterator[None]:
    """Look at each function as it is called, so that no way of importing it makes a difference."""
    ours = exercise.targets[target]
    methods = to_write(exercise)
    functions = [vars(ours).get(name) for name in methods] if isinstance(ours, type) else [ours]
    # By identity: the same lines typed into another file make code that compares equal.
    forbidden = {id(function.__code__) for function in functions if function}
    names = {"forward", *(function.__code__.co_name for function in functions if function)}
    files = {student_file, *_ANSWER_FILES}
    suspicious = _GRADIENTS | _OPERATORS if is_derivation(exercise.name) else ()
    calls: Counter[tuple[CodeType, bool]] = Counter()

    def on_call(frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if code.co_name in suspicious and _is_an_autograd(frame):
            flag(AUTOGRAD)
        if code.co_name not in names and code.co_filename not in files:
            return  # as nearly all calls do
        if code.co_name == "__annotate__":  # from Python 3.14, reading a signature calls this
            return
        in_answers = code.co_filename in _ANSWER_FILES and code.co_name != "__init__"
        if in_answers or id(code) in forbidden:
            flag(DELEGATES)
        elif code.co_filename == student_file or code.co_name == "forward":
            caller = frame.f_back
            while caller and caller.f_code.co_name != "backward":
                caller = caller.f_back
            in_backward = caller is not None
            calls[code, in_backward] += 1
            if in_backward and "float32" in (*code.co_names, *code.co_consts):
                flag(ROUNDS)
            # Running part of forward once more is fair. Running it again and again is measuring.
            if calls[code, True] > 8 * calls[code, False] > 0:
                flag(FINITE_DIFFERENCES)

    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(None)


def _is_an_autograd(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in _ENGINES or (frame.f_code.co_name in _OPERATORS and not is_foreign(package))


def measured_rather_than_derived(seen: Seen, ours: Seen) -> bool:
    """For a backward probe that passed: is forward exact, and backward only nearly so?

    A formula agrees with ours to about 15 digits, and a finite difference to about 10. A formula
    whose result was then rounded to float32 is known by having no digits beyond that.
    """

    def gap(got: Any, wanted: Any) -> float:
        if np.shape(got) != np.shape(wanted):
            return np.inf
        return float(np.abs(np.subtract(got, wanted)).max() / max(1, np.abs(wanted).max()))

    if "_nudged" not in ours:
        return False
    gaps = [
        min(gap(seen[label], wanted), gap(seen[label], np.float32(seen[label])))
        for label, wanted in ours.items()
        if isinstance(wanted, np.ndarray)
    ]
    return gap(seen["_nudged"][0], ours["_nudged"][0]) < 1e-14 and max(gaps) > 1e-12
