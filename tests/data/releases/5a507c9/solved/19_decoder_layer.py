"""decoder_layer: our solution."""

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
        x = self.self_attention.forward(x, hide=hide)
        x = self.cross_attention.forward(x, memory, hide=hide_memory)
        x = self.feed_forward.forward(x)
        return x

    def backward(self, d_y):
        d_x = self.feed_forward.backward(d_y)
        d_x, d_memory = self.cross_attention.backward(d_x)
        d_x = self.self_attention.backward(d_x)
        return d_x, d_memory


class Decoder(Layer):
    """A stack of decoder layers, which all read the same memory. (B, T, D) -> (B, T, D)."""

    def __init__(self, config, *, rng=None):
        rng = np.random.default_rng(rng)
        self.layers = [DecoderLayer(config, rng=rng) for _ in range(config.num_decoder_layers)]
        self.norm = final_norm(config)

    def forward(self, x, memory, *, hide=None, hide_memory=None):
        for layer in self.layers:
            x = layer.forward(x, memory, hide=hide, hide_memory=hide_memory)
        return self.norm.forward(x)

    def backward(self, d_out):
        d_x = self.norm.backward(d_out)
        d_memories = []
        for layer in reversed(self.layers):
            d_x, d_memory = layer.backward(d_x)
            d_memories.append(d_memory)
        # Every layer read the memory, so its gradient is the sum of theirs.
        return d_x, sum(d_memories[1:], start=d_memories[0])
