import numpy as np

import numformer as nf
from numformer.exercises import exercise, layer_case


class Conv1D(nf.Layer):
    def __init__(self, d_in, d_out, size):
        self.weight = nf.Parameter(np.zeros((size, d_in, d_out)))
        self.bias = nf.Parameter(np.zeros(d_out))

    def forward(self, x):
        self.x = x
        windows = np.lib.stride_tricks.sliding_window_view(x, len(self.weight.value), axis=1)
        return np.einsum("btik,kio->bto", windows, self.weight.value) + self.bias.value

    def backward(self, d_y):
        d_x, length = np.zeros_like(self.x), d_y.shape[1]
        self.bias.grad += d_y.sum(axis=(0, 1))
        for k, weight in enumerate(self.weight.value):
            self.weight.grad[k] += np.einsum("bti,bto->io", self.x[:, k : k + length], d_y)
            d_x[:, k : k + length] += d_y @ weight.T
        return d_x


conv1d = exercise(
    "conv1d",
    task="""
    Slide a window of `size` positions along x, which is (B, T, d_in).

        y[b, t] = bias + the sum over k of x[b, t + k] @ weight[k]

    y is (B, T - size + 1, d_out). backward adds to each .grad, and returns d_x.
    """,
    hints=["For one k, this is a linear layer.", "An input is used by up to `size` outputs."],
    solution=[Conv1D],
    cases=[
        layer_case(Conv1D, "size=1", lambda cls, rng: (cls(1, 1, 1), rng.normal(size=(1, 5, 1)))),
        layer_case(
            Conv1D,
            "size=3 and several channels",
            lambda cls, rng: (cls(4, 5, 3), rng.normal(size=(2, 8, 4))),
            advice="weight[0] meets the first position of each window.",
        ),
    ],
)
