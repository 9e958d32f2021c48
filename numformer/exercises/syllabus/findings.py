"""Comparing what a student's code did with what ours does, and saying how the two differ."""

import re
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.exercises.syllabus.exercise import Seen
from numformer.gradcheck.measure.comparison import first_largest

# The probes work in float64. This leaves room for a constant or a table held in float32.
RELATIVE, ABSOLUTE = 1e-5, 1e-7


def same_values(seen: Seen, ours: Seen) -> str | None:
    """The usual judge: nothing was overwritten, and every labelled value is ours."""
    return overwrote(seen) or next(
        (
            complaint
            for label, wanted in ours.items()
            if not label.startswith("_")
            and (complaint := difference(label, seen.get(label), wanted))
        ),
        None,
    )


def overwrote(seen: Seen) -> str | None:
    if changed := seen.get("_changed"):
        return (
            f"{changed[0]} in place, and the caller still needs it.\n"
            "`a += b` and `a[i] = b` write into a. Work on a new array, or on a.copy()."
        )
    return None


def difference(label: str, got: Any, wanted: Any) -> str | None:
    """How `got` differs from `wanted`, which is an array, a float, or a plain exact value."""
    if got is None and wanted is not None:
        return f"{label} is None. Is a `return` missing?"
    if not isinstance(wanted, np.ndarray | float):
        got = got.tolist() if isinstance(got, np.ndarray) else got
        return None if got == wanted else f"{label} is {_brief(got)}, but should be {wanted}."
    wanted = np.asarray(wanted)
    if (array := as_numbers(got)) is None:
        kind = "an array of numbers" if wanted.ndim else "a number"
        return f"{label} should be {kind}, but is {_brief(got)}."
    if array.shape != wanted.shape:
        return f"{label} has shape {array.shape}, but should have shape {wanted.shape}."
    if wanted.dtype == bool and array.dtype != bool:
        return f"{label} has dtype {array.dtype}, but should be boolean."
    gap = np.abs(array.astype(float) - wanted)
    if np.all(gap <= RELATIVE * np.abs(wanted).max(initial=0) + ABSOLUTE):
        return None
    if wanted.size <= 8:
        return f"{label} is {_numbers(array)}, but should be {_numbers(wanted)}."
    worst = tuple(map(int, np.unravel_index(first_largest(gap), gap.shape)))
    found = f"at {list(worst)} is {_numbers(array[worst])}"
    return f"{label} {found}, but should be {_numbers(wanted[worst])}.{_factor(array, wanted)}"


def nature(complaint: str) -> str:
    """The kind of a complaint, without its numbers, so that a class's mistakes can be counted."""
    kinds = {
        "in place": "writes in place",
        "has shape": "wrong shape",
        "is None": "returns nothing",
        "Every element is": "off by a constant factor",
        r"\b(nan|inf)\b": "NaN or infinity",
    }
    return next((kind for sign, kind in kinds.items() if re.search(sign, complaint)), "wrong")


def as_numbers(value: Any) -> Array | None:
    try:
        array = np.asarray(value)
    except ValueError:  # rows of unequal length
        return None
    return array if array.dtype.kind in "biuf" else None


def _factor(got: Array, wanted: Array) -> str:
    if wanted.dtype == bool or not np.isfinite(got).all() or not (got.any() and wanted.any()):
        return ""
    factor = np.vdot(got, wanted) / np.vdot(wanted, wanted)
    if np.allclose(got, factor * wanted, rtol=1e-4, atol=1e-9):
        return f" Every element is {factor:.4g} times what it should be."
    return ""


def _numbers(array: Any) -> str:
    text = np.array2string(
        np.asarray(array), separator=", ", formatter={"float_kind": "{:.6g}".format}
    )
    return " ".join(text.split())


def _brief(value: Any) -> str:
    if isinstance(value, list) and any(isinstance(item, np.ndarray) for item in value):
        return f"a tuple of {len(value)} things"
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
