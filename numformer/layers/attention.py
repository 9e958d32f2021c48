"""Scaled dot-product attention: each query takes a weighted average of the values."""

import math

from numformer.core import Array, Layer, Seed
from numformer.layers.dropout import Dropout
from numformer.layers.softmax import Softmax
from numformer.support.checks import check_arrays, check_upstream


class ScaledDotProductAttention(Layer):
    """softmax(query @ key.T / sqrt(d)) @ value.

    query is (..., Q, d), key and value are (..., K, d), and the output is (..., Q, d).
    The latest forward pass leaves its (..., Q, K) attention weights in `weights`.
    """

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(self, dropout: float = 0.0, *, rng: Seed = None) -> None:
        self.softmax = Softmax()
        self.dropout = Dropout(dropout, rng=rng)
        self.weights: Array | None = None

    def forward(
        self, query: Array, key: Array, value: Array, *, hide: Array | None = None
    ) -> Array:
        check_arrays(query=query, key=key, value=value)
        scale = 1 / math.sqrt(query.shape[-1])
        scores = (query @ transpose(key)) * scale  # (..., Q, K)
        self.weights = self.softmax.forward(scores, hide=hide)
        weights = self.dropout.forward(self.weights)
        out = weights @ value  # (..., Q, d)
        self.remember(query, key, value, weights, scale, shape=out.shape)
        return out

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        query, key, value, weights, scale = self.recall()
        check_upstream(d_out, self._output_shape)
        # For C = A @ B: d_A = d_C @ B.T and d_B = A.T @ d_C. Attention uses that twice.
        d_value = transpose(weights) @ d_out  # (..., K, d)
        d_weights = self.dropout.backward(d_out @ transpose(value))  # (..., Q, K)
        d_products = self.softmax.backward(d_weights) * scale
        d_query = d_products @ key  # (..., Q, d)
        d_key = transpose(d_products) @ query  # (..., K, d)
        return d_query, d_key, d_value


def transpose(x: Array) -> Array:
    """Transpose each matrix in a stack: (..., m, n) -> (..., n, m)."""
    return x.swapaxes(-1, -2)
