"""encoder_layer (chapter 9)

Wire up one encoder layer, then a stack of them. The functions that build the parts are given.

    x, the output   (B, S, D)
    hide            the source's padding mask, or None

Each block already has its Add & Norm around it, and is called like this:

    self.self_attention.forward(x, hide=hide)
    self.feed_forward.forward(x)

The Encoder runs self.layers in order, and then self.norm.

Read:   tutorials/09-the-whole-model.md, in the numformer repository
Check:  numformer exercises check encoder_layer
Stuck:  numformer exercises hint encoder_layer
"""

import numpy as np

from numformer import Layer, LayerNorm, MultiHeadAttention
from numformer.layers import FeedForward, Identity, PostNorm, PreNorm, SelfAttention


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


def feed_forward_block(config, rng):
    network = FeedForward(config.d_model, config.d_ff, dropout=config.feed_forward_dropout, rng=rng)
    return _add_norm(network, config, rng)


def final_norm(config):
    return LayerNorm(config.d_model, config.norm_eps) if config.has_final_norm else Identity()


class EncoderLayer(Layer):
    """Self-attention, then feed-forward, each inside its Add & Norm. (B, S, D) -> (B, S, D)."""

    def __init__(self, config, *, rng=None):
        rng = np.random.default_rng(rng)
        self.self_attention = self_attention_block(config, rng)
        self.feed_forward = feed_forward_block(config, rng)

    def forward(self, x, *, hide=None):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line


class Encoder(Layer):
    """A stack of encoder layers. Its output, (B, S, D), is called the memory."""

    def __init__(self, config, *, rng=None):
        rng = np.random.default_rng(rng)
        self.layers = [EncoderLayer(config, rng=rng) for _ in range(config.num_encoder_layers)]
        self.norm = final_norm(config)

    def forward(self, x, *, hide=None):
        raise NotImplementedError  # replace this line

    def backward(self, d_memory):
        raise NotImplementedError  # replace this line
