"""lora: our solution."""

import numpy as np

from numformer import Layer, Parameter


def as_rows(x):
    """(..., D) -> (N, D), without copying where the memory layout allows."""
    return x.reshape(-1, x.shape[-1])


class LoRALinear(Layer):
    """y = x @ weight + x @ down @ up, where only `down` and `up` learn."""

    def __init__(self, weight, rank, *, rng=None):
        d_in, d_out = weight.shape
        self.weight = weight  # a plain array, which has no gradient
        start = np.random.default_rng(rng).uniform(-1, 1, (d_in, rank)) / d_in**0.5
        self.down = Parameter(start.astype(weight.dtype))
        self.up = Parameter(np.zeros((rank, d_out), weight.dtype))

    def forward(self, x):
        narrow = x @ self.down.value  # (..., r)
        self.remember(x, narrow)
        y = x @ self.weight + narrow @ self.up.value
        return y

    def backward(self, d_y):
        x, narrow = self.recall()
        d_narrow = d_y @ self.up.value.T  # (..., r)
        self.up.grad += as_rows(narrow).T @ as_rows(d_y)  # (r, N) @ (N, d_out)
        self.down.grad += as_rows(x).T @ as_rows(d_narrow)  # (d_in, N) @ (N, r)
        d_x = d_y @ self.weight.T + d_narrow @ self.down.value.T  # x was used twice
        return d_x

    def merged(self):
        """One (d_in, d_out) matrix that does the work of all three."""
        weight = self.weight + self.down.value @ self.up.value
        return weight
