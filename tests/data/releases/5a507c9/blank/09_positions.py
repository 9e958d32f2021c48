"""positions (chapter 5)

Tell the model where each token stands, in both of the usual ways.

    sinusoidal_table   (length, D); D may be odd
    x, y, d_y, d_x     (B, T, D)
    the table          (max_length, D): self.table if fixed, self.weight if learned

Both layers add T rows of their table to every sentence, beginning with row `start`.

Read:   tutorials/05-tokens-and-positions.md, in the numformer repository
Check:  numformer exercises check positions
Stuck:  numformer exercises hint positions
"""

import numpy as np

from numformer import Layer, Parameter


def random_table(rows, d_model, rng):
    """(rows, D) random vectors, each of length about 1."""
    table = np.random.default_rng(rng).standard_normal((rows, d_model), np.float32)
    return Parameter(table * d_model**-0.5)


def sinusoidal_table(length, d_model):
    """(length, D). Columns 2i and 2i + 1 are the sine and cosine of position / 10000^(2i / D)."""
    raise NotImplementedError  # replace this line


class SinusoidalPositions(Layer):
    """Add a fixed pattern of waves to (B, T, D). The first token stands at position `start`."""

    def __init__(self, max_length, d_model):
        self.table = sinusoidal_table(max_length, d_model)

    def forward(self, x, *, start=0):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line


class LearnedPositions(Layer):
    """Add a trained vector for each position to (B, T, D)."""

    def __init__(self, max_length, d_model, *, rng=None):
        self.weight = random_table(max_length, d_model, rng)

    def forward(self, x, *, start=0):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
