"""rms_norm: our solution."""

import numpy as np

from numformer import Layer, Parameter


class RMSNorm(Layer):
    """y = gain * x / sqrt(mean(x ** 2) + eps), along the last axis of (..., D)."""

    def __init__(self, d_model, eps=1e-06):
        self.eps = eps
        self.gain = Parameter(np.ones(d_model, np.float32))

    def forward(self, x):
        root = np.sqrt((x * x).mean(axis=-1, keepdims=True) + self.eps)  # (..., 1)
        normed = x / root
        self.remember(normed, root)
        y = normed * self.gain.value
        return y

    def backward(self, d_y):
        normed, root = self.recall()
        self.gain.grad += (d_y * normed).reshape(-1, d_y.shape[-1]).sum(axis=0)
        d_normed = d_y * self.gain.value
        # x reaches `normed` by two roads: directly, and through the root.
        via_root = normed * (d_normed * normed).mean(axis=-1, keepdims=True)
        d_x = (d_normed - via_root) / root
        return d_x
