"""lora (chapter 17)

Leave a weight as it is, and learn a change of low rank r beside it.

    x, d_x        (..., d_in)       y, d_y   (..., d_out)
    self.weight   (d_in, d_out)     a plain array: frozen, and never written to
    self.down     (d_in, r)         a Parameter
    self.up       (r, d_out)        a Parameter, which starts at zero

A Parameter's numbers are in `.value`. The point is to save work, so only `merged` should make
a new (d_in, d_out) matrix, though the check cannot see that. It gives `up` other values, since
at zero that would hide a wrong gradient for `down`.

Read:   tutorials/17-fine-tuning.md, in the numformer repository
Check:  numformer exercises check lora
Stuck:  numformer exercises hint lora
"""

import numpy as np

from numformer import Layer, Parameter


class LoRALinear(Layer):
    """y = x @ weight + x @ down @ up, where only `down` and `up` learn."""

    def __init__(self, weight, rank, *, rng=None):
        d_in, d_out = weight.shape
        self.weight = weight  # a plain array, which has no gradient
        start = np.random.default_rng(rng).uniform(-1, 1, (d_in, rank)) / d_in**0.5
        self.down = Parameter(start.astype(weight.dtype))
        self.up = Parameter(np.zeros((rank, d_out), weight.dtype))

    def forward(self, x):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line

    def merged(self):
        """One (d_in, d_out) matrix that does the work of all three."""
        raise NotImplementedError  # replace this line
