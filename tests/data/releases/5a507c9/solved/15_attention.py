"""attention: our solution."""

import math

import numpy as np

from numformer import Layer
from numformer.layers import Dropout, Softmax


def transpose(x):
    """Transpose each matrix in a stack: (..., m, n) -> (..., n, m)."""
    return x.swapaxes(-1, -2)


class ScaledDotProductAttention(Layer):
    """softmax(query @ key.T / sqrt(d)) @ value.

    query is (..., Q, d), key and value are (..., K, d), and the output is (..., Q, d).
    The latest forward pass leaves its (..., Q, K) attention weights in `weights`.
    """

    def __init__(self, dropout=0.0, *, rng=None):
        self.softmax = Softmax()
        self.dropout = Dropout(dropout, rng=rng)
        self.weights = None

    def forward(self, query, key, value, *, hide=None):
        scale = 1 / math.sqrt(query.shape[-1])
        scores = (query @ transpose(key)) * scale  # (..., Q, K)
        self.weights = self.softmax.forward(scores, hide=hide)
        weights = self.dropout.forward(self.weights)
        out = weights @ value  # (..., Q, d)
        self.remember(query, key, value, weights, scale, shape=out.shape)
        return out

    def backward(self, d_out):
        query, key, value, weights, scale = self.recall()
        # For C = A @ B: d_A = d_C @ B.T and d_B = A.T @ d_C. Attention uses that twice.
        d_value = transpose(weights) @ d_out  # (..., K, d)
        d_weights = self.dropout.backward(d_out @ transpose(value))  # (..., Q, K)
        d_products = self.softmax.backward(d_weights) * scale
        d_query = d_products @ key  # (..., Q, d)
        d_key = transpose(d_products) @ query  # (..., K, d)
        return d_query, d_key, d_value
