"""rotary: our solution."""

import numpy as np

from numformer import Layer


def turn_pairs(x, angle):
    """Turn the point (x[..., 2i], x[..., 2i + 1]) anticlockwise by angle[..., i].

    Seen as a complex number, a point is turned by multiplying it by cos + i sin.
    """
    real = np.result_type(x, np.float32)
    points = np.ascontiguousarray(x, real).view(np.result_type(real, 1j))  # (..., T, d / 2)
    turned = points * np.exp(1j * angle).astype(points.dtype)
    return turned.view(real)


class RotaryPositions(Layer):
    """Turn each pair of columns of (..., T, d) by an angle that grows with the position."""

    def __init__(self, base=10000.0):
        self.base = base

    def forward(self, x, *, start=0):
        length, width = x.shape[-2:]
        position = start + np.arange(length)[:, None]  # (T, 1)
        angle = position / self.base ** (np.arange(0, width, 2) / width)  # (T, d / 2)
        self.remember(angle, shape=x.shape)
        return turn_pairs(x, angle)

    def backward(self, d_y):
        (angle,) = self.recall()
        return turn_pairs(d_y, -angle)  # the transpose of a rotation is the rotation back
