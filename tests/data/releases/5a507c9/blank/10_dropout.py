"""dropout (chapter 6)

Zero each element with probability self.rate, and scale the rest so that y is x on average.

x, y, d_y and d_x have one shape, any shape. Draw a new mask from self.rng, a NumPy Generator,
in each forward pass. When self.training is False, the layer must change nothing.

Read:   tutorials/06-add-and-norm.md, in the numformer repository
Check:  numformer exercises check dropout
Stuck:  numformer exercises hint dropout
"""

import math

import numpy as np

from numformer import Layer


class Dropout(Layer):
    """In training, zero each element with probability `rate` and scale up the others."""

    def __init__(self, rate, *, rng=None):
        self.rate = float(rate)
        self.rng = np.random.default_rng(rng)

    def forward(self, x):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
