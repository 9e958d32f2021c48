"""How two arrays differ: where the most, and by what factor. The exercises are marked by it too."""

from typing import Any

import numpy as np

from numformer.core import Array

RELATIVE = 1e-5  # the share by which a right answer may be off


def as_numbers(value: Any) -> Array | None:
    """What someone's code returned, as an array; None if it is no array of numbers."""
    try:
        array = np.asarray(value)
    except ValueError:  # rows of unequal length
        return None
    return array if array.dtype.kind in "biuf" else None


def first_largest(sizes: Array) -> int:
    """The flat position of the first NaN, or else of the first size within 0.01% of the largest.

    Two elements are often equally wrong. `argmax` would let the processor's rounding choose.
    """
    return int(np.argmax(np.isnan(sizes) | (sizes >= 0.9999 * sizes.max())))


def place_of(flat: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, shape)))


def best_factor(got: Array, wanted: Array) -> float:
    """The c for which c * wanted is nearest to `got`."""
    return float(np.vdot(got, wanted) / (np.vdot(wanted, wanted) or np.inf))
