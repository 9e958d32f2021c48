"""RMSNorm: LayerNorm without the mean and without the bias."""

import numpy as np

from numformer.core import Array, Layer, Parameter
from numformer.layers.sums import column_sum, row_mean
from numformer.support.checks import check_sizes, check_upstream, check_width


class RMSNorm(Layer):
    """y = gain * x / sqrt(mean(x ** 2) + eps), along the last axis of (..., D)."""

    mixes = "features"

    def __init__(self, d_model: int, eps: float = 1e-6) -> None:
        check_sizes(d_model=d_model)
        self.eps = eps
        self.gain = Parameter(np.ones(d_model, np.float32))

    def forward(self, x: Array) -> Array:
        check_width(x, len(self.gain.value))
        root = np.sqrt(row_mean(x * x) + float(self.eps))  # (..., 1)
        normed = x / root
        self.remember(normed, root)
        return normed * self.gain.value

    def backward(self, d_y: Array) -> Array:
        normed, root = self.recall()
        check_upstream(d_y, normed.shape)
        self.gain.grad += column_sum(d_y * normed)  # (D,)
        d_normed = d_y * self.gain.value
        # x reaches `normed` by two roads: directly, and through the root.
        via_root = normed * row_mean(d_normed * normed)
        return (d_normed - via_root) / root
