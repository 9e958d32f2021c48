"""Two ways to tell a model where each token stands. Attention alone cannot see order."""

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.layers.embedding import random_table
from numformer.layers.sums import add_at
from numformer.support.checks import (
    check_arrays,
    check_length,
    check_sizes,
    check_upstream,
    check_width,
)


def sinusoidal_table(length: int, d_model: int) -> Array:
    """(length, D). Columns 2i and 2i + 1 are the sine and cosine of position / 10000^(2i / D)."""
    position = np.arange(length)[:, None]  # (length, 1)
    column = np.arange(d_model)  # (D,)
    angle = position / 10000 ** (2 * (column // 2) / d_model)  # (length, D)
    return np.where(column % 2 == 0, np.sin(angle), np.cos(angle))


class SinusoidalPositions(Layer):
    """Add a fixed pattern of waves to (B, T, D). The first token stands at position `start`."""

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(self, max_length: int, d_model: int) -> None:
        check_sizes(max_length=max_length, d_model=d_model)
        self.table = sinusoidal_table(max_length, d_model)

    def forward(self, x: Array, *, start: int | Array = 0) -> Array:
        rows = _rows_for(x, start, self.table)
        self.remember(shape=x.shape)
        return x + self.table[rows].astype(x.dtype)

    def backward(self, d_y: Array) -> Array:
        self.recall()
        check_upstream(d_y, self._output_shape)
        return d_y  # adding a constant leaves the gradient as it is


class LearnedPositions(Layer):
    """Add a trained vector for each position to (B, T, D)."""

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(self, max_length: int, d_model: int, *, rng: Seed = None) -> None:
        check_sizes(max_length=max_length, d_model=d_model)
        self.weight = random_table(max_length, d_model, rng)

    def forward(self, x: Array, *, start: int | Array = 0) -> Array:
        rows = _rows_for(x, start, self.weight.value)
        self.remember(rows, shape=x.shape)
        return x + self.weight.value[rows]

    def backward(self, d_y: Array) -> Array:
        (rows,) = self.recall()
        check_upstream(d_y, self._output_shape)
        if isinstance(rows, slice):
            self.weight.grad[rows] += d_y.sum(axis=0)  # every sentence used the same (T, D) rows
        else:  # each had its own `start`, as after padding on the left
            add_at(self.weight.grad, rows, d_y)
        return d_y


def _rows_for(x: Array, start: int | Array, table: Array) -> slice | Array:
    """The rows of a position table that belong to the T tokens of `x`."""
    check_arrays(x=x)
    if x.ndim != 3:
        raise ValueError(f"positions are added to (batch, length, width), not to {x.shape}")
    check_width(x, table.shape[1])
    if isinstance(start, np.ndarray):  # (B,). Padding on the left stands before 0, and gets row 0.
        check_length(start.max() + x.shape[1], len(table))
        return np.broadcast_to(start.reshape(-1, 1) + np.arange(x.shape[1]), x.shape[:2]).clip(0)
    check_length(start + x.shape[1], len(table))
    return slice(start, start + x.shape[1])
