"""positions: our solution."""

import numpy as np

from numformer import Layer, Parameter


def _rows_for(x, start, table):
    """The rows of a position table that belong to the T tokens of `x`."""
    if x.ndim != 3:
        raise ValueError(f"positions are added to (batch, length, width), not to {x.shape}")
    return slice(start, start + x.shape[1])


def random_table(rows, d_model, rng):
    """(rows, D) random vectors, each of length about 1."""
    table = np.random.default_rng(rng).standard_normal((rows, d_model), np.float32)
    return Parameter(table * d_model**-0.5)


def sinusoidal_table(length, d_model):
    """(length, D). Columns 2i and 2i + 1 are the sine and cosine of position / 10000^(2i / D)."""
    position = np.arange(length)[:, None]  # (length, 1)
    column = np.arange(d_model)  # (D,)
    angle = position / 10000 ** (2 * (column // 2) / d_model)  # (length, D)
    return np.where(column % 2 == 0, np.sin(angle), np.cos(angle))


class SinusoidalPositions(Layer):
    """Add a fixed pattern of waves to (B, T, D). The first token stands at position `start`."""

    def __init__(self, max_length, d_model):
        self.table = sinusoidal_table(max_length, d_model)

    def forward(self, x, *, start=0):
        rows = _rows_for(x, start, self.table)
        self.remember(shape=x.shape)
        y = x + self.table[rows].astype(x.dtype)
        return y

    def backward(self, d_y):
        self.recall()
        return d_y  # adding a constant leaves the gradient as it is


class LearnedPositions(Layer):
    """Add a trained vector for each position to (B, T, D)."""

    def __init__(self, max_length, d_model, *, rng=None):
        self.weight = random_table(max_length, d_model, rng)

    def forward(self, x, *, start=0):
        rows = _rows_for(x, start, self.weight.value)
        self.remember(rows, shape=x.shape)
        y = x + self.weight.value[rows]
        return y

    def backward(self, d_y):
        (rows,) = self.recall()
        self.weight.grad[rows] += d_y.sum(axis=0)  # every sentence used the same (T, D) rows
        return d_y
