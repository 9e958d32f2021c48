"""bug_hunt_2: our solution

The mistake: The gain is applied after the sums instead of before them.
Here is the library's own layer.
"""

import numpy as np

from numformer import Layer, Parameter


def row_mean(x):
    return x.mean(axis=-1, keepdims=True)


def as_rows(x):
    """(..., D) -> (N, D), without copying where the memory layout allows."""
    return x.reshape(-1, x.shape[-1])


def column_sum(x):
    return as_rows(x).sum(axis=0)


class Suspect(Layer):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis of (..., D)."""

    def __init__(self, d_model, eps=1e-06):
        self.eps = float(eps)
        self.gain = Parameter(np.ones(d_model, np.float32))
        self.bias = Parameter(np.zeros(d_model, np.float32))

    def forward(self, x):
        centred = x - row_mean(x)  # (..., D)
        variance = row_mean(centred * centred)  # (..., 1)
        inverse_std = 1 / np.sqrt(variance + self.eps)
        normed = np.multiply(centred, inverse_std, out=centred)  # reuses centred's memory
        self.remember(normed, inverse_std)
        y = normed * self.gain.value
        y += self.bias.value
        return y

    def backward(self, d_y):
        normed, inverse_std = self.recall()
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
