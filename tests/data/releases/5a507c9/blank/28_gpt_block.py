"""gpt_block (chapter 14)

Write the block that GPT-2 repeats twelve times.

    x, y, d_y, d_x   (B, T, D)

It has two steps. Each normalises what it is given, passes that through its sublayer, and adds
the result to what it was given. The first sublayer is self-attention under a look-ahead mask,
which you make here. The second is the feed-forward network.

self.attention is a MultiHeadAttention: its forward takes a query, a key, a value and hide=,
and its backward returns three gradients.

Read:   tutorials/14-language-model.md, in the numformer repository
Check:  numformer exercises check gpt_block
Stuck:  numformer exercises hint gpt_block
"""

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
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
