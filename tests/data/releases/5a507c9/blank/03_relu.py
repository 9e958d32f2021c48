"""relu (chapter 3)

Write the simplest layer that is not linear. x, y, d_y and d_x all have one shape, any shape.

At exactly 0 there is no slope, and either choice will pass.

Read:   tutorials/03-linear.md, in the numformer repository
Check:  numformer exercises check relu
Stuck:  numformer exercises hint relu
"""

import numpy as np

from numformer import Layer


class ReLU(Layer):
    """y = max(x, 0), element by element."""

    def forward(self, x):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
