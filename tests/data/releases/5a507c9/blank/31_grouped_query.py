"""grouped_query (chapter 15)

Let H heads of queries share G heads of keys and values.

    query        (B, Q, D)      self.query makes it (B, Q, H * d)
    key, value   (B, K, D)      self.key and self.value make them (B, K, G * d)
    the output   (B, Q, D)      self.output takes (B, Q, H * d)

Query head h reads group h // (H / G), so neighbours share. self.attention wants all three as
(B, H, length, d), and takes `hide` as it comes. Do not assume that d is D / H. Rotary
positions, if there are any, are inside self.query and self.key already.

backward returns (d_query, d_key, d_value).

Read:   tutorials/15-gpt2-to-llama.md, in the numformer repository
Check:  numformer exercises check grouped_query
Stuck:  numformer exercises hint grouped_query
"""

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
        raise NotImplementedError  # replace this line

    def backward(self, d_out):
        raise NotImplementedError  # replace this line
