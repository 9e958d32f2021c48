"""add_norm (chapter 6)

Put a residual connection around any sublayer, in both arrangements. AddNorm is given.

    x, y, d_y, d_x   (B, T, D)
    *context         any further inputs of the sublayer: none, or the encoder's memory
    **options        the sublayer's masks

Hand both on untouched: self.sublayer.forward(..., *context, **options).

With no context, the sublayer's backward returns one array, and so does yours. With context it
returns a tuple, the gradient of its first input and then of the context, and so does yours.

Read:   tutorials/06-add-and-norm.md, in the numformer repository
Check:  numformer exercises check add_norm
Stuck:  numformer exercises hint add_norm
"""

import numpy as np

from numformer import Layer, LayerNorm
from numformer.layers import Dropout


class AddNorm(Layer):
    """The parts that `PostNorm` and `PreNorm` have in common."""

    def __init__(self, sublayer, d_model, *, dropout=0.0, eps=1e-06, rng=None):
        self.sublayer = sublayer
        self.dropout = Dropout(dropout, rng=rng)
        self.norm = LayerNorm(d_model, eps)


class PostNorm(AddNorm):
    """y = LayerNorm(x + Dropout(sublayer(x))), as in the paper."""

    def forward(self, x, *context, **options):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line


class PreNorm(AddNorm):
    """y = x + Dropout(sublayer(LayerNorm(x))). Nothing stands on the direct path from x to y."""

    def forward(self, x, *context, **options):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
