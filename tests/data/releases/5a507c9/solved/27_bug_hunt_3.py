"""bug_hunt_3: our solution

The mistake: The gradient is split into heads by a reshape with no transpose.
Here is the library's own layer.
"""

import numpy as np

from numformer import Layer, Linear
from numformer.layers import ScaledDotProductAttention


def split_heads(x, num_heads):
    """(B, T, D) -> (B, H, T, d). Head h gets columns h * d up to (h + 1) * d of every token."""
    batch, length, _ = x.shape
    return x.reshape(batch, length, num_heads, -1).transpose(0, 2, 1, 3)


def merge_heads(x):
    """(B, H, T, d) -> (B, T, D). Undoes `split_heads`."""
    batch, _, length, _ = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, -1)


class Suspect(Layer):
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
        q = split_heads(self.query.forward(query), self.num_heads)  # (B, H, Q, d)
        k = split_heads(self.key.forward(key), self.num_heads)  # (B, H, K, d)
        v = split_heads(self.value.forward(value), self.num_heads)  # (B, H, K, d)
        heads = self.attention.forward(q, k, v, hide=hide)  # (B, H, Q, d)
        return self.output.forward(merge_heads(heads))  # (B, Q, D)

    def backward(self, d_out):
        # Splitting and merging only move numbers, so each one's backward pass is the other.
        d_heads = split_heads(self.output.backward(d_out), self.num_heads)
        d_q, d_k, d_v = self.attention.backward(d_heads)
        d_value = self.value.backward(merge_heads(d_v))
        d_key = self.key.backward(merge_heads(d_k))
        d_query = self.query.backward(merge_heads(d_q))
        return d_query, d_key, d_value
