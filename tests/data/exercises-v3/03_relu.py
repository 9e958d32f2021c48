"""relu (chapter 3)

Write the simplest layer that is not linear. x, y, d_y and d_x all have one shape, any shape.

At exactly 0 there is no slope, and either choice will pass.

Time:   about 5 minutes (an estimate). This is a core exercise.
Read:   tutorials/03-linear.md, in the numformer repository
Check:  numformer exercises check relu
Stuck:  numformer exercises hint relu
"""

import numpy as np

from numformer import Layer


class ReLU(Layer):
    """y = max(x, 0), element by element."""

    def forward(self, x):
        self.on = x >= 0
        return np.where(self.on, x, 0)

    def backward(self, d_y):
        return d_y * self.on
