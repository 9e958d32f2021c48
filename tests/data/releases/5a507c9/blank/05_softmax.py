"""softmax (chapter 4)

Turn each row of scores into weights that sum to 1.

    x, y, d_y, d_x   (..., K), where a row is the last axis
    hide             None, or a boolean array that broadcasts to x. True means hidden.

A hidden place gets weight 0, and the others still sum to 1. A row that is all hidden gives
all zeros, not NaN. Scores such as 10,000 or -10,000 must work. `hide` has no gradient.

Read:   tutorials/04-softmax-and-loss.md, in the numformer repository
Check:  numformer exercises check softmax
Stuck:  numformer exercises hint softmax
"""

import numpy as np

from numformer import Layer


class Softmax(Layer):
    """y = exp(x) / sum(exp(x)) along the last axis. Where `hide` is True, y is exactly 0."""

    def forward(self, x, *, hide=None):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
