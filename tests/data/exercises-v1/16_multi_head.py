"""multi_head (chapter 8)

Attend in H narrow slices at once, then wire that up in the two ways that a Transformer needs.

    query        (B, Q, D)
    key, value   (B, K, D)
    the output   (B, Q, D)

Each input goes through the Linear of the same name. With d = D / H, head h then takes columns
h * d up to (h + 1) * d. self.attention wants all heads in one call, as (B, H, length, d), and
takes `hide` as it comes. Join the heads in the same order, and apply self.output.

Each backward returns one gradient for each array that its forward took, in the same order.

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
        self.split = lambda a: np.stack(np.split(a, self.num_heads, axis=-1), axis=1)
        self.join = lambda a: np.concatenate(list(a.swapaxes(0, 1)), axis=-1)
        q, k = self.query.forward(query), self.key.forward(key)
        parts = map(self.split, (q, k, self.value.forward(value)))
        return self.output.forward(self.join(self.attention.forward(*parts, hide=hide)))

    def backward(self, d_y):
        d_heads = self.split(self.output.backward(d_y))
        d_q, d_k, d_v = map(self.join, self.attention.backward(d_heads))
        return self.query.backward(d_q), self.key.backward(d_k), self.value.backward(d_v)


class SelfAttention(Layer):
    """A sequence x of shape (B, T, D) looks at itself: it is query, key and value."""

    def __init__(self, heads):
        self.heads = heads

    def forward(self, x, *, hide=None):
        return self.heads.forward(x, x, x, hide=hide)

    def backward(self, d_y):
        return sum(self.heads.backward(d_y))


class CrossAttention(Layer):
    """The target x (B, T, D) asks, and the encoder's memory (B, S, D) is key and value."""

    def __init__(self, heads):
        self.heads = heads

    def forward(self, x, memory, *, hide=None):
        return self.heads.forward(x, memory, memory, hide=hide)

    def backward(self, d_y):
        d = self.heads.backward(d_y)
        return d[0], d[1] + d[2]
