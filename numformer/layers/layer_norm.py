"""Layer normalisation: every token's vector is brought to the same mean and spread."""

import numpy as np

from numformer.core import Array, Layer, Parameter
from numformer.layers.sums import column_sum, row_mean
from numformer.support.checks import check_sizes, check_upstream, check_width


class LayerNorm(Layer):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis of (..., D)."""

    mixes = "features"

    def __init__(self, d_model: int, eps: float = 1e-6) -> None:
        check_sizes(d_model=d_model)
        self.eps = float(eps)
        self.gain = Parameter(np.ones(d_model, np.float32))
        self.bias = Parameter(np.zeros(d_model, np.float32))

    def forward(self, x: Array) -> Array:
        check_width(x, len(self.gain.value))
        centred = x - row_mean(x)  # (..., D)
        variance = row_mean(centred * centred)  # (..., 1)
        inverse_std = 1 / np.sqrt(variance + self.eps)
        normed = np.multiply(centred, inverse_std, out=centred)  # reuses centred's memory
        self.remember(normed, inverse_std)
        y = normed * self.gain.value
        y += self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        normed, inverse_std = self.recall()
        check_upstream(d_y, normed.shape)
        self.bias.grad += column_sum(d_y)  # (D,)
        self.gain.grad += column_sum(d_y * normed)  # (D,)
        d_normed = d_y * self.gain.value  # (..., D)
        # x reaches `normed` by three roads: directly, through the mean, and through the variance.
        via_mean = row_mean(d_normed)  # (..., 1)
        via_variance = normed * row_mean(d_normed * normed)  # (..., D)
        d_x = np.subtract(d_normed, via_mean, out=d_normed)
        d_x -= via_variance
        d_x *= inverse_std
        return d_x
