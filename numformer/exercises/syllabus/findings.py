"""Comparing what a student's code did with what ours does, and saying how the two differ."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

import numpy as np

from numformer.gradcheck.measure.arrays import (
    RELATIVE,
    as_numbers,
    best_factor,
    first_largest,
    place_of,
)

# What a probe saw, by label. Labels that begin with "_" are evidence, and are not compared.
Seen: TypeAlias = dict[str, Any]
# The probes work in float64. This and RELATIVE leave room for a constant or a table in float32.
ABSOLUTE = 1e-7


class Kind(Enum):
    """The values are how a class's mistakes are listed."""

    WRONG = "wrong"
    IN_PLACE = "writes in place"
    SHAPE = "wrong shape"
    DTYPE = "wrong dtype"
    NOTHING = "returns nothing"
    FACTOR = "off by a constant factor"
    NOT_FINITE = "NaN or infinity"
    STAND_IN = "forward is too far from the task for its gradient to count"


@dataclass(frozen=True)
class Finding:
    text: str  # for the student. Marking goes by `kind` alone.
    kind: Kind = Kind.WRONG


STAND_IN = Finding(Kind.STAND_IN.value, Kind.STAND_IN)


def same_values(seen: Seen, ours: Seen) -> Finding | None:
    """The usual judge: nothing was overwritten, and every labelled value is ours."""
    labels = (label for label in ours if not label.startswith("_"))
    findings = (difference(label, seen.get(label), ours[label]) for label in labels)
    return overwrote(seen) or next(filter(None, findings), None)


def overwrote(seen: Seen, by: str | None = None) -> Finding | None:
    for who, what in seen.get("_changed", ()):
        if by in (None, who):
            return Finding(
                f"{who} changed {what} in place, and the caller still needs it.\n"
                "`a += b` and `a[i] = b` write into a. Work on a new array, or on a.copy().",
                Kind.IN_PLACE,
            )
    return None


def difference(label: str, got: Any, wanted: Any) -> Finding | None:
    """How `got` differs from `wanted`, which is an array, a float, or a plain exact value."""
    if got is None and wanted is not None:
        return Finding(f"{label} is None. Is a `return` missing?", Kind.NOTHING)
    if not isinstance(wanted, np.ndarray | float):
        got = got.tolist() if isinstance(got, np.ndarray) else got
        text = f"{label} is {_brief(got)}, but should be {wanted}."
        return None if got == wanted else Finding(text)
    wanted = np.asarray(wanted)
    if (array := as_numbers(got)) is None:
        sort = "an array of numbers" if wanted.ndim else "a number"
        return Finding(f"{label} should be {sort}, but is {_brief(got)}.")
    if array.shape != wanted.shape:
        text = f"{label} has shape {array.shape}, but should have shape {wanted.shape}."
        return Finding(text, Kind.SHAPE)
    if wanted.dtype == bool and array.dtype != bool:
        return Finding(f"{label} has dtype {array.dtype}, but should be boolean.", Kind.DTYPE)
    gap = np.abs(array.astype(float) - wanted)
    if np.all(gap <= RELATIVE * np.abs(wanted).max(initial=0) + ABSOLUTE):
        return None
    kind = Kind.WRONG if np.isfinite(array).all() else Kind.NOT_FINITE
    if wanted.size <= 8:
        return Finding(f"{label} is {_numbers(array)}, but should be {_numbers(wanted)}.", kind)
    worst = place_of(first_largest(gap), gap.shape)
    text = f"{label} at {list(worst)} is {_numbers(array[worst])}, "
    text += f"but should be {_numbers(wanted[worst])}."
    if kind is Kind.WRONG and wanted.dtype != bool and array.any():
        factor = best_factor(array, wanted)
        if np.allclose(array, factor * wanted, rtol=1e-4, atol=1e-9) and wanted.any():
            text += f" Every element is {factor:.4g} times what it should be."
            kind = Kind.FACTOR
    return Finding(text, kind)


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
