"""layer_norm (chapter 6)

Bring each token's vector to mean 0 and variance 1, then apply a learned gain and bias.

    x, y, d_y, d_x   (..., D)
    gain, bias       (D,)

The variance divides by D, not D - 1. With gain 1 and bias 0, [1, 2, 3] becomes about
[-1.2247, 0, 1.2247]. This is the hardest backward pass of the course: use pen and paper.

Read:   tutorials/06-add-and-norm.md, in the numformer repository
Check:  numformer exercises check layer_norm
Stuck:  numformer exercises hint layer_norm
"""

import numpy as np

from numformer import Layer, Parameter


class LayerNorm(Layer):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis of (..., D)."""

    def __init__(self, d_model, eps=1e-06):
        self.eps = float(eps)
        self.gain = Parameter(np.ones(d_model, np.float32))
        self.bias = Parameter(np.zeros(d_model, np.float32))

    def forward(self, x):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
