"""add_norm: our solution."""

import numpy as np

from numformer import Layer, LayerNorm
from numformer.layers import Dropout


class AddNorm(Layer):
    """The parts that `PostNorm` and `PreNorm` have in common."""

    def __init__(self, sublayer, d_model, *, dropout=0.0, eps=1e-06, rng=None):
        self.sublayer = sublayer
        self.dropout = Dropout(dropout, rng=rng)
        self.norm = LayerNorm(d_model, eps)


def as_tuple(gradients):
    """What a backward pass returned, as a tuple even if it was a single gradient."""
    return gradients if isinstance(gradients, tuple) else (gradients,)


class PostNorm(AddNorm):
    """y = LayerNorm(x + Dropout(sublayer(x))), as in the paper."""

    def forward(self, x, *context, **options):
        branch = self.sublayer.forward(x, *context, **options)
        return self.norm.forward(x + self.dropout.forward(branch))

    def backward(self, d_y):
        d_sum = self.norm.backward(d_y)
        d_branch_in, *d_context = as_tuple(self.sublayer.backward(self.dropout.backward(d_sum)))
        d_x = d_sum + d_branch_in  # x went two ways: around the sublayer, and through it
        return (d_x, *d_context) if d_context else d_x


class PreNorm(AddNorm):
    """y = x + Dropout(sublayer(LayerNorm(x))). Nothing stands on the direct path from x to y."""

    def forward(self, x, *context, **options):
        branch = self.sublayer.forward(self.norm.forward(x), *context, **options)
        y = x + self.dropout.forward(branch)
        return y

    def backward(self, d_y):
        d_normed, *d_context = as_tuple(self.sublayer.backward(self.dropout.backward(d_y)))
        d_x = d_y + self.norm.backward(d_normed)  # around the sublayer, and through it
        return (d_x, *d_context) if d_context else d_x
