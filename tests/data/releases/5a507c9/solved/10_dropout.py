"""dropout: our solution."""

import math

import numpy as np

from numformer import Layer


def draw_keep(rng, shape, rate):
    """Like `rng.random(shape) >= rate`, but cuts four draws from every 64 random bits."""
    size = math.prod(shape)
    draws = rng.integers(2**64, size=size // 4 + 1, dtype=np.uint64).view(np.uint16)
    return draws[:size].reshape(shape) >= int(rate * 2**16)


class Dropout(Layer):
    """In training, zero each element with probability `rate` and scale up the others."""

    def __init__(self, rate, *, rng=None):
        self.rate = float(rate)
        self.rng = np.random.default_rng(rng)

    def forward(self, x):
        if not self.training or self.rate == 0:
            self.remember(None, shape=getattr(x, "shape", None))
            return x
        keep = draw_keep(self.rng, x.shape, self.rate)
        self.remember(keep, shape=x.shape)
        y = x * (1 / (1 - self.rate))  # so that the mean of y is x
        y *= keep
        return y

    def backward(self, d_y):
        (keep,) = self.recall()  # the mask that forward drew, never a new one
        if keep is None:
            return d_y
        d_x = d_y * (1 / (1 - self.rate))
        d_x *= keep
        return d_x
