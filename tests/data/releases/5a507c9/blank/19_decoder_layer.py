"""decoder_layer (chapter 9)

Wire up one decoder layer, then a stack of them. The functions that build the parts are given.

    x, the output   (B, T, D)
    memory          (B, S, D), the encoder's output
    hide            masks the target;  hide_memory masks the source

Each block already has its Add & Norm around it, and is called like this:

    self.self_attention.forward(x, hide=...)
    self.cross_attention.forward(x, memory, hide=...)     its backward returns two gradients
    self.feed_forward.forward(x)

The Decoder runs self.layers in order, and then self.norm. Both classes return
(d_x, d_memory) from backward.

Read:   tutorials/09-the-whole-model.md, in the numformer repository
Check:  numformer exercises check decoder_layer
Stuck:  numformer exercises hint decoder_layer
"""

import numpy as np

from numformer import Layer, LayerNorm, MultiHeadAttention
from numformer.layers import CrossAttention, FeedForward, Identity, PostNorm, PreNorm, SelfAttention


def _add_norm(sublayer, config, rng):
    arrangement = PreNorm if config.norm == "pre" else PostNorm
    return arrangement(
        sublayer, config.d_model, dropout=config.dropout, eps=config.norm_eps, rng=rng
    )


def _heads(config, rng):
    return MultiHeadAttention(
        config.d_model, config.num_heads, dropout=config.attention_dropout, rng=rng
    )


def self_attention_block(config, rng):
    return _add_norm(SelfAttention(_heads(config, rng)), config, rng)


def cross_attention_block(config, rng):
    return _add_norm(CrossAttention(_heads(config, rng)), config, rng)


def feed_forward_block(config, rng):
    network = FeedForward(config.d_model, config.d_ff, dropout=config.feed_forward_dropout, rng=rng)
    return _add_norm(network, config, rng)


def final_norm(config):
    return LayerNorm(config.d_model, config.norm_eps) if config.has_final_norm else Identity()


class DecoderLayer(Layer):
    """Self-attention, cross-attention and feed-forward, each inside its Add & Norm.

    x is (B, T, D) and memory (B, S, D). `hide` masks the target, and `hide_memory` the source.
    """

    def __init__(self, config, *, rng=None):
        rng = np.random.default_rng(rng)
        self.self_attention = self_attention_block(config, rng)
        self.cross_attention = cross_attention_block(config, rng)
        self.feed_forward = feed_forward_block(config, rng)

    def forward(self, x, memory, *, hide=None, hide_memory=None):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line


class Decoder(Layer):
    """A stack of decoder layers, which all read the same memory. (B, T, D) -> (B, T, D)."""

    def __init__(self, config, *, rng=None):
        rng = np.random.default_rng(rng)
        self.layers = [DecoderLayer(config, rng=rng) for _ in range(config.num_decoder_layers)]
        self.norm = final_norm(config)

    def forward(self, x, memory, *, hide=None, hide_memory=None):
        raise NotImplementedError  # replace this line

    def backward(self, d_out):
        raise NotImplementedError  # replace this line
