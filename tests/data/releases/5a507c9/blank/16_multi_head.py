"""multi_head (chapter 8)

Attend in H narrow slices at once, then wire that up in the two ways that a Transformer needs.

    query        (B, Q, D)
    key, value   (B, K, D)
    the output   (B, Q, D)

Each input goes through the Linear of the same name. With d = D / H, head h then takes columns
h * d up to (h + 1) * d. self.attention wants all heads in one call, as (B, H, length, d), and
takes `hide` as it comes. It returns one array, (B, H, Q, d), and its backward three gradients.
Join the heads in the same order, and apply self.output.

Each backward returns a gradient for each input of its forward, in order. `hide` has none.

Read:   tutorials/08-multi-head.md, in the numformer repository
Check:  numformer exercises check multi_head
Stuck:  numformer exercises hint multi_head
"""

import numpy as np

from numformer import Layer, Linear
from numformer.layers import ScaledDotProductAttention


class MultiHeadAttention(Layer):
    """Project, attend in H narrow slices at once, join the slices, and project again.

    query is (B, Q, D), key and value are (B, K, D), and the output is (B, Q, D).
    `hide` is (Q, K), or 4-D and broadcastable to (B, H, Q, K).
    """

    def __init__(self, d_model, num_heads, *, dropout=0.0, rng=None):
        rng = np.random.default_rng(rng)
        self.num_heads = num_heads
        self.query = Linear(d_model, d_model, rng=rng)
        self.key = Linear(d_model, d_model, rng=rng)
        self.value = Linear(d_model, d_model, rng=rng)
        self.attention = ScaledDotProductAttention(dropout, rng=rng)
        self.output = Linear(d_model, d_model, rng=rng)

    @property
    def weights(self):
        """The (B, H, Q, K) attention weights of the latest forward pass."""
        return self.attention.weights

    def forward(self, query, key, value, *, hide=None):
        raise NotImplementedError  # replace this line

    def backward(self, d_out):
        raise NotImplementedError  # replace this line


class SelfAttention(Layer):
    """A sequence x of shape (B, T, D) looks at itself: it is query, key and value."""

    def __init__(self, heads):
        self.heads = heads

    def forward(self, x, *, hide=None):
        raise NotImplementedError  # replace this line

    def backward(self, d_out):
        raise NotImplementedError  # replace this line


class CrossAttention(Layer):
    """The target x (B, T, D) asks, and the encoder's memory (B, S, D) is key and value."""

    def __init__(self, heads):
        self.heads = heads

    def forward(self, x, memory, *, hide=None):
        raise NotImplementedError  # replace this line

    def backward(self, d_out):
        raise NotImplementedError  # replace this line
