"""Noticing when a layer writes into arrays that it was only lent."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from numformer.core import Array


class Lent:
    """Named arrays, as they are now. With `exact` off, `x += h; x -= h` counts as no write."""

    def __init__(self, named: Iterable[tuple[str, Any]], *, exact: bool = False) -> None:
        self.arrays = [(name, a, a.copy()) for name, a in named if isinstance(a, np.ndarray)]
        self.exact = exact

    def written_by(self, who: str) -> list[tuple[str, str]]:
        """(who, name) for each array that has changed since."""
        return [
            (who, name)
            for name, now, then in self.arrays
            if differs(now, then)
            and (self.exact or now.shape != then.shape or not np.allclose(now, then, 1e-13, 1e-15))
        ]


def differs(now: Array, then: Array) -> bool:
    return now.shape != then.shape or now.tobytes() != then.tobytes()
