"""gpt_block: our solution."""

import numpy as np

from numformer import Layer, LayerNorm, MultiHeadAttention
from numformer.layers import GELUFeedForward, look_ahead_mask


class GPTBlock(Layer):
    """Self-attention that cannot look ahead, then feed-forward. (B, T, D) -> (B, T, D).

    Each reads a normalised copy of the stream, and adds its result to the stream itself.
    """

    def __init__(self, d_model, num_heads, d_ff, *, rng=None):
        rng = np.random.default_rng(rng)
        self.attention_norm = LayerNorm(d_model, 1e-5)
        self.attention = MultiHeadAttention(d_model, num_heads, rng=rng)
        self.feed_forward_norm = LayerNorm(d_model, 1e-5)
        self.feed_forward = GELUFeedForward(d_model, d_ff, tanh=True, rng=rng)

    def forward(self, x):
        normed = self.attention_norm.forward(x)
        hide = look_ahead_mask(x.shape[1])  # (T, T)
        middle = x + self.attention.forward(normed, normed, normed, hide=hide)
        y = middle + self.feed_forward.forward(self.feed_forward_norm.forward(middle))
        return y

    def backward(self, d_y):
        d_middle = d_y + self.feed_forward_norm.backward(self.feed_forward.backward(d_y))
        d_query, d_key, d_value = self.attention.backward(d_middle)  # `normed` was all three
        d_x = d_middle + self.attention_norm.backward(d_query + d_key + d_value)
        return d_x
