"""rms_norm: our solution."""

import numpy as np

from numformer import Layer, Parameter


def row_mean(x):
    return x.mean(axis=-1, keepdims=True)


def as_rows(x):
    """(..., D) -> (N, D), without copying where the memory layout allows."""
    return x.reshape(-1, x.shape[-1])


def column_sum(x):
    return as_rows(x).sum(axis=0)


class RMSNorm(Layer):
    """y = gain * x / sqrt(mean(x ** 2) + eps), along the last axis of (..., D)."""

    def __init__(self, d_model, eps=1e-06):
        self.eps = eps
        self.gain = Parameter(np.ones(d_model, np.float32))

    def forward(self, x):
        root = np.sqrt(row_mean(x * x) + float(self.eps))  # (..., 1)
        normed = x / root
        self.remember(normed, root)
        y = normed * self.gain.value
        return y

    def backward(self, d_y):
        normed, root = self.recall()
        self.gain.grad += column_sum(d_y * normed)  # (D,)
        d_normed = d_y * self.gain.value
        # x reaches `normed` by two roads: directly, and through the root.
        via_root = normed * row_mean(d_normed * normed)
        d_x = (d_normed - via_root) / root
        return d_x
