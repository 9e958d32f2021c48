"""The linear layer, where most of a Transformer's arithmetic happens."""

import math

import numpy as np

from numformer.core import Array, Layer, Parameter, Seed
from numformer.layers.sums import as_rows, column_sum
from numformer.support.checks import check_sizes, check_upstream, check_width


class Linear(Layer):
    """y = x @ weight + bias, taking (..., d_in) to (..., d_out)."""

    mixes = "features"

    def __init__(self, d_in: int, d_out: int, *, bias: bool = True, rng: Seed = None) -> None:
        check_sizes(d_in=d_in, d_out=d_out)
        # Each output sums d_in terms, so this bound keeps its size the same at any width.
        bound = 1 / math.sqrt(d_in)
        weight = np.random.default_rng(rng).uniform(-bound, bound, (d_in, d_out))
        self.weight = Parameter(weight.astype(np.float32))
        self.bias = Parameter(np.zeros(d_out, np.float32)) if bias else None

    def forward(self, x: Array) -> Array:
        check_width(x, len(self.weight.value))
        self.remember(x)
        # One 2-D product over all tokens; given 3-D input, NumPy would do one per sentence.
        y = as_rows(x) @ self.weight.value  # (N, d_out)
        if self.bias is not None:
            y += self.bias.value
        return y.reshape(*x.shape[:-1], y.shape[1])

    def backward(self, d_y: Array) -> Array:
        (x,) = self.recall()
        check_upstream(d_y, x.shape[:-1] + self.weight.value.shape[1:])
        d_y = as_rows(d_y)  # (N, d_out)
        # Every row used the same weight and bias, so their gradients sum over the rows.
        if self.bias is not None:
            self.bias.grad += column_sum(d_y)  # (d_out,)
        if not self.weight.frozen:
            self.weight.grad += as_rows(x).T @ d_y  # (d_in, N) @ (N, d_out)
        d_x = d_y @ self.weight.value.T  # (N, d_out) @ (d_out, d_in)
        return d_x.reshape(x.shape)
