"""grouped_query: our solution."""

import numpy as np

from numformer import Layer, Linear
from numformer.layers import LinearWithoutBias, RotaryPositions, ScaledDotProductAttention


def split_heads(x, num_heads):
    """(B, T, D) -> (B, H, T, d). Head h gets columns h * d up to (h + 1) * d of every token."""
    batch, length, _ = x.shape
    return x.reshape(batch, length, num_heads, -1).transpose(0, 2, 1, 3)


def merge_heads(x):
    """(B, H, T, d) -> (B, T, D). Undoes `split_heads`."""
    batch, _, length, _ = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, -1)


class Rotated(Layer):
    """A projection to (B, T, H * d), after which each head is turned by its token's position."""

    def __init__(self, projection, num_heads, base):
        self.projection = projection
        self.num_heads = num_heads
        self.positions = RotaryPositions(base)

    def forward(self, x):
        heads = split_heads(self.projection.forward(x), self.num_heads)  # (B, H, T, d)
        return merge_heads(self.positions.forward(heads))

    def backward(self, d_y):
        d_heads = self.positions.backward(split_heads(d_y, self.num_heads))
        d_x = self.projection.backward(merge_heads(d_heads))
        return d_x


class GroupedQueryAttention(Layer):
    """MultiHeadAttention with H query heads and only G heads of keys and values.

    query is (B, Q, D), key and value are (B, K, D), and the output is (B, Q, D). A head is D / H
    wide unless `head_width` is given. With `rotary_base`, queries and keys get rotary positions.
    """

    def __init__(
        self, d_model, num_heads, num_groups, *, head_width=None, rotary_base=None, bias=False,
        dropout=0.0, rng=None
    ):
        rng, width = np.random.default_rng(rng), head_width or d_model // num_heads
        linear = Linear if bias else LinearWithoutBias
        self.num_heads, self.num_groups = num_heads, num_groups
        self.query = linear(d_model, num_heads * width, rng=rng)
        self.key = linear(d_model, num_groups * width, rng=rng)
        self.value = linear(d_model, num_groups * width, rng=rng)
        self.attention = ScaledDotProductAttention(dropout, rng=rng)
        self.output = linear(num_heads * width, d_model, rng=rng)
        if rotary_base:
            self.query = Rotated(self.query, num_heads, rotary_base)
            self.key = Rotated(self.key, num_groups, rotary_base)

    def forward(self, query, key, value, *, hide=None):
        q = split_heads(self.query.forward(query), self.num_heads)  # (B, H, Q, d)
        k = split_heads(self.key.forward(key), self.num_groups)  # (B, G, K, d)
        v = split_heads(self.value.forward(value), self.num_groups)  # (B, G, K, d)
        k, v = (x.repeat(self.num_heads // self.num_groups, axis=1) for x in (k, v))  # (B, H, K, d)
        heads = self.attention.forward(q, k, v, hide=hide)  # (B, H, Q, d)
        return self.output.forward(merge_heads(heads))  # (B, Q, D)

    def backward(self, d_out):
        d_heads = split_heads(self.output.backward(d_out), self.num_heads)
        d_q, d_k, d_v = self.attention.backward(d_heads)
        # Every head of a group used the same key and value, so their gradients add up.
        d_k, d_v = (d.reshape(len(d), self.num_groups, -1, *d.shape[2:]).sum(2) for d in (d_k, d_v))
        d_value = self.value.backward(merge_heads(d_v))
        d_key = self.key.backward(merge_heads(d_k))
        d_query = self.query.backward(merge_heads(d_q))
        return d_query, d_key, d_value
