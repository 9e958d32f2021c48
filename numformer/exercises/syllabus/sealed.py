"""An instructor's exercise as students get it: its cases and their results, and no solution."""

import json
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np

from numformer.exercises.syllabus.exercise import Exercise
from numformer.exercises.syllabus.stored_imports import BUILTINS
from numformer.support.errors import InputError

FORMAT = 1


def sealed_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.json"


def some_draws() -> list[int]:
    """The recorded results hold only where NumPy draws the same inputs from a seed."""
    rng = np.random.default_rng(0)
    draws = [rng.normal(size=2), rng.uniform(size=2), rng.integers(99, size=2), rng.permutation(4)]
    return [round(1000 * float(number)) for number in np.concatenate(draws)]


def read_sealed(file: Path) -> Exercise:
    try:
        return _opened(file.read_text(encoding="utf-8"))
    except (OSError, KeyError, TypeError, ValueError) as error:
        cure = "Put back the handout's copy."
        cause = error if isinstance(error, InputError) else f"it is missing or damaged. {cure}"
        raise InputError(f"cannot use {file}: {cause}") from None


@cache
def _opened(text: str) -> Exercise:
    fields = json.loads(text)
    if fields["format"] > FORMAT:
        raise InputError("it is from a newer numformer; please upgrade")
    if fields["draws"] != some_draws():
        raise InputError(f"its results were recorded with NumPy {fields['numpy']}; install that")
    module = sys.modules["numformer_sealed"] = ModuleType("numformer_sealed")
    vars(module)["__builtins__"] = BUILTINS
    exec(fields["source"], vars(module))
    (exercise,) = [value for value in vars(module).values() if isinstance(value, Exercise)]
    return replace(exercise, starter_code=fields["starter"], expected=tuple(fields["expected"]))
