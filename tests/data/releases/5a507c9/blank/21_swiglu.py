"""swiglu (chapter 9)

A challenge: derive this layer from its formula alone. Chapter 15 has the working.

SwiGLU is a feed-forward network in which one projection opens and closes a gate on another.

    y = contract(silu(gate(x)) * expand(x))
    silu(a) = a * sigmoid(a)        sigmoid(a) = 1 / (1 + exp(-a))

    x, y, d_y, d_x       (..., D)
    gate(x), expand(x)   (..., F)

The three Linear children have their own forward and backward. The rest is yours.

Read:   tutorials/09-the-whole-model.md, in the numformer repository
Check:  numformer exercises check swiglu
Stuck:  numformer exercises hint swiglu
"""

import numpy as np

from numformer import Layer, Linear


class SwiGLU(Layer):
    """y = contract(silu(gate(x)) * expand(x)), where silu(a) = a * sigmoid(a)."""

    def __init__(self, d_model, d_ff, *, rng=None):
        rng = np.random.default_rng(rng)
        self.gate = Linear(d_model, d_ff, rng=rng)
        self.expand = Linear(d_model, d_ff, rng=rng)
        self.contract = Linear(d_ff, d_model, rng=rng)

    def forward(self, x):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
