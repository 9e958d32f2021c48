"""Building a model whose weights are about to be replaced."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.model.kinds import KINDS


def blank(kind: str, config: Any) -> Any:
    """A model for weights to be loaded into. They are zeros, which take no memory until then."""
    return KINDS[kind][0](config, _NoDraws(np.random.PCG64(0)))


class _NoDraws(np.random.Generator):
    """Spares the time and memory of drawing a large model's weights. Dropout still works."""

    def uniform(self, low: Any, high: Any, size: Any) -> Any:  # type: ignore[override]
        return _Undrawn(size)

    def standard_normal(self, size: Any, dtype: Any) -> Any:  # type: ignore[override]
        return _Undrawn(size)


@dataclass
class _Undrawn:
    """Stays as it is when a layer scales it, and becomes untouched zeros in a Parameter."""

    shape: tuple[int, ...]

    def astype(self, dtype: Any) -> "_Undrawn":
        return self

    def __mul__(self, scale: float) -> "_Undrawn":
        return self

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.zeros(self.shape, np.float32)
