"""linear (chapter 3)

Write the layer that does most of a Transformer's arithmetic, then its twin, the last layer.

                        x             weight          bias       result
    Linear              (..., d_in)   (d_in, d_out)   (d_out,)   (..., d_out)
    OutputProjection    (..., D)      (V, D)          (V,)       (..., V)

"..." is any number of leading axes, such as (batch, length). These rules hold for every layer:

  - A Parameter has two arrays, such as self.weight.value and self.weight.grad.
  - forward keeps what backward will need, in any attribute you like: self.x = x.
  - backward is given d_y, the loss's gradient for forward's result. It adds (+=) to the
    .grad of each Parameter, and returns the gradient of the input.
  - Neither writes into an array that it was given.

Read:   tutorials/03-linear.md, in the numformer repository
Check:  numformer exercises check linear
Stuck:  numformer exercises hint linear
"""

import math

import numpy as np

from numformer import Layer, Parameter


def random_table(rows, d_model, rng):
    """(rows, D) random vectors, each of length about 1."""
    table = np.random.default_rng(rng).standard_normal((rows, d_model), np.float32)
    return Parameter(table * d_model**-0.5)


class Linear(Layer):
    """y = x @ weight + bias, taking (..., d_in) to (..., d_out)."""

    def __init__(self, d_in, d_out, *, rng=None):
        # Each output sums d_in terms, so this bound keeps its size the same at any width.
        bound = 1 / math.sqrt(d_in)
        weight = np.random.default_rng(rng).uniform(-bound, bound, (d_in, d_out))
        self.weight = Parameter(weight.astype(np.float32))
        self.bias = Parameter(np.zeros(d_out, np.float32))

    def forward(self, x):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line


class OutputProjection(Layer):
    """logits = x @ weight.T + bias, taking (..., D) to (..., V).

    This is a Linear whose weight is stored as (V, D), a row for each token, like an Embedding's.
    So the two can be tied: `projection.weight = embedding.weight`.
    """

    def __init__(self, d_model, vocab_size, *, rng=None):
        self.weight = random_table(vocab_size, d_model, rng)
        self.bias = Parameter(np.zeros(vocab_size, np.float32))

    def forward(self, x):
        raise NotImplementedError  # replace this line

    def backward(self, d_logits):
        raise NotImplementedError  # replace this line
