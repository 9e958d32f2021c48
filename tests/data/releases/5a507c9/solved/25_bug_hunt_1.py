"""bug_hunt_1: our solution

The mistake: An id that occurs several times gets only one of its gradients.
Here is the library's own layer.
"""

import numpy as np

from numformer import Layer, Parameter


def random_table(rows, d_model, rng):
    """(rows, D) random vectors, each of length about 1."""
    table = np.random.default_rng(rng).standard_normal((rows, d_model), np.float32)
    return Parameter(table * d_model**-0.5)


def add_at(table, ids, rows):
    return np.add.at(table, ids, rows)


class Suspect(Layer):
    """y = weight[ids] * scale, taking ids of any shape (...) to vectors (..., D)."""

    def __init__(self, vocab_size, d_model, *, scale=1.0, rng=None):
        self.scale = float(scale)
        self.weight = random_table(vocab_size, d_model, rng)  # (V, D)

    def forward(self, ids):
        self.remember(ids)
        y = self.weight.value[ids] * self.scale
        return y

    def backward(self, d_y):
        (ids,) = self.recall()
        # A token that occurs twice must get both gradients, and `grad[ids] += d` keeps only one.
        add_at(self.weight.grad, ids, d_y * self.scale)
