"""Dropout: noise that keeps a model from leaning on any one feature."""

import math

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.support.checks import check_arrays, check_fractions, check_mode, check_upstream


class Dropout(Layer):
    """In training, zero each element with probability `rate` and scale up the others."""

    mixes = "features"

    def __init__(self, rate: float, *, rng: Seed = None) -> None:
        check_fractions(rate=rate)
        self.rate = float(rate)
        self.rng = np.random.default_rng(rng)

    def forward(self, x: Array) -> Array:
        if not self.training or self.rate == 0:
            self.remember(None, shape=getattr(x, "shape", None))
            return x
        check_arrays(x=x)
        keep = draw_keep(self.rng, x.shape, self.rate)
        self.remember(keep, shape=x.shape)
        y = x * (1 / (1 - self.rate))  # so that the mean of y is x
        y *= keep
        return y

    def backward(self, d_y: Array) -> Array:
        (keep,) = self.recall()  # the mask that forward drew, never a new one
        check_upstream(d_y, self._output_shape)
        check_mode(self)
        if keep is None:
            return d_y
        d_x = d_y * (1 / (1 - self.rate))
        d_x *= keep
        return d_x


def draw_keep(rng: np.random.Generator, shape: tuple[int, ...], rate: float) -> Array:
    """Like `rng.random(shape) >= rate`, but cuts four draws from every 64 random bits."""
    size = math.prod(shape)
    draws = rng.integers(2**64, size=size // 4 + 1, dtype=np.uint64).view(np.uint16)
    return draws[:size].reshape(shape) >= int(rate * 2**16)
