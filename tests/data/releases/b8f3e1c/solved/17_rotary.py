"""rotary: our solution."""

import numpy as np

from numformer import Layer


def turn_pairs(x, angle):
    """Turn the point (x[..., 2i], x[..., 2i + 1]) anticlockwise by angle[..., i]."""
    cos, sin = np.cos(angle), np.sin(angle)
    even, odd = x[..., 0::2], x[..., 1::2]
    y = np.empty_like(x)
    y[..., 0::2] = even * cos - odd * sin
    y[..., 1::2] = even * sin + odd * cos
    return y


class RotaryPositions(Layer):
    """Turn each pair of columns of (..., T, d) by an angle that grows with the position."""

    def __init__(self, base=10000.0):
        self.base = base

    def forward(self, x, *, start=0):
        length, width = x.shape[-2:]
        position = start + np.arange(length)[:, None]  # (T, 1)
        angle = position / self.base ** (np.arange(0, width, 2) / width)  # (T, d / 2)
        self.remember(angle)
        return turn_pairs(x, angle)

    def backward(self, d_y):
        (angle,) = self.recall()
        return turn_pairs(d_y, -angle)  # the transpose of a rotation is the rotation back
