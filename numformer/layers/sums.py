"""Sums along rows and down columns. A "row" is the last axis, whatever comes before it.

Each docstring gives the plain NumPy that the function equals. NumPy's own reductions restart
their inner loop for every row, which is slow when there are thousands of short ones; a product
with a vector of ones gives the same sums in one BLAS call.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from numformer.core import Array


def as_rows(x: Array) -> Array:
    """(..., D) -> (N, D), without copying where the memory layout allows."""
    return x.reshape(-1, x.shape[-1])


def row_sum(x: Array) -> Array:
    """`x.sum(axis=-1, keepdims=True)`"""
    sums = as_rows(x) @ _ones(x.shape[-1], x.dtype)
    return sums.reshape(*x.shape[:-1], 1)


def row_mean(x: Array) -> Array:
    """`x.mean(axis=-1, keepdims=True)`"""
    return row_sum(x) / float(x.shape[-1])


def row_max(x: Array) -> Array:
    """`x.max(axis=-1, keepdims=True)`"""
    rows = as_rows(x)
    if x.shape[-1] < 48:
        rows = np.asfortranarray(rows)  # stored by column, so the inner loop is the long one
    peaks = rows.max(axis=-1)
    return peaks.reshape(*x.shape[:-1], 1)


def column_sum(x: Array) -> Array:
    """`as_rows(x).sum(axis=0)`"""
    rows = as_rows(x)
    return _ones(len(rows), x.dtype) @ rows


def add_at(table: Array, ids: Array, rows: Array) -> None:
    """`np.add.at(table, ids, rows)`"""
    if table.flags.c_contiguous:  # then it can be seen as 1-D, for which NumPy has a fast loop
        width = table.shape[1]
        ids = (ids.reshape(-1, 1).astype(int) * width + np.arange(width)).ravel()
        table, rows = table.ravel(), rows.ravel()
    np.add.at(table, ids, rows)


@lru_cache(maxsize=64)
def _ones(size: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(size, dtype)
