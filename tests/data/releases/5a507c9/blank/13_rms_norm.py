"""rms_norm (chapter 6)

A challenge: derive this layer from its formula alone. Chapter 15 has the working.

RMSNorm is LayerNorm without the centring and without the bias.

    y = gain * x / sqrt(mean(x ** 2) + eps)      the mean runs along the last axis

    x, y, d_y, d_x   (..., D)
    gain             (D,)

Read:   tutorials/06-add-and-norm.md, in the numformer repository
Check:  numformer exercises check rms_norm
Stuck:  numformer exercises hint rms_norm
"""

import numpy as np

from numformer import Layer, Parameter


class RMSNorm(Layer):
    """y = gain * x / sqrt(mean(x ** 2) + eps), along the last axis of (..., D)."""

    def __init__(self, d_model, eps=1e-06):
        self.eps = eps
        self.gain = Parameter(np.ones(d_model, np.float32))

    def forward(self, x):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
