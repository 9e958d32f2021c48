"""embedding (chapter 5)

Look up a vector for each token id, and multiply it by self.scale.

    ids      (...)      integers; the same id may occur many times
    weight   (V, D)
    y, d_y   (..., D)

Ids have no gradient, so backward only adds to self.weight.grad, and returns nothing.
Id 0 is a row like any other: the masks and the loss deal with padding.

Read:   tutorials/05-tokens-and-positions.md, in the numformer repository
Check:  numformer exercises check embedding
Stuck:  numformer exercises hint embedding
"""

import numpy as np

from numformer import Layer, Parameter


def random_table(rows, d_model, rng):
    """(rows, D) random vectors, each of length about 1."""
    table = np.random.default_rng(rng).standard_normal((rows, d_model), np.float32)
    return Parameter(table * d_model**-0.5)


class Embedding(Layer):
    """y = weight[ids] * scale, taking ids of any shape (...) to vectors (..., D)."""

    def __init__(self, vocab_size, d_model, *, scale=1.0, rng=None):
        self.scale = float(scale)
        self.weight = random_table(vocab_size, d_model, rng)  # (V, D)

    def forward(self, ids):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
