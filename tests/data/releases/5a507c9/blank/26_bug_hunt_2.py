"""bug_hunt_2 (chapter 12)

This layer runs, but it has one mistake. Find it, and mend it where it stands.

The class inherits its Parameters, children and settings from the library's layer, and has
the same shapes. forward must go on giving the same values. In practice, the check shows what
the gradient checker makes of the layer. Where the hunt counts for marks, it says only whether
the mistake is still there.

Read:   tutorials/12-debugging.md, in the numformer repository
Check:  numformer exercises check bug_hunt_2
Stuck:  numformer exercises hint bug_hunt_2
"""

import numpy as np

from numformer import LayerNorm


def row_mean(x):
    return x.mean(axis=-1, keepdims=True)


def as_rows(x):
    """(..., D) -> (N, D), without copying where the memory layout allows."""
    return x.reshape(-1, x.shape[-1])


def column_sum(x):
    return as_rows(x).sum(axis=0)


class Suspect(LayerNorm):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis."""

    def forward(self, x):
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + self.eps)
        self.normed = (x - row_mean(x)) / self.std
        y = self.normed * self.gain.value + self.bias.value
        return y

    def backward(self, d_y):
        self.bias.grad += column_sum(d_y)
        self.gain.grad += column_sum(d_y * self.normed)
        d_x = d_y - row_mean(d_y) - self.normed * row_mean(d_y * self.normed)
        d_x *= self.gain.value / self.std
        return d_x
