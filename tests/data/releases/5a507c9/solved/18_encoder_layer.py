"""encoder_layer: our solution."""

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
        attended = self.self_attention.forward(x, hide=hide)
        return self.feed_forward.forward(attended)

    def backward(self, d_y):
        d_attended = self.feed_forward.backward(d_y)
        d_x = self.self_attention.backward(d_attended)
        return d_x


class Encoder(Layer):
    """A stack of encoder layers. Its output, (B, S, D), is called the memory."""

    def __init__(self, config, *, rng=None):
        rng = np.random.default_rng(rng)
        self.layers = [EncoderLayer(config, rng=rng) for _ in range(config.num_encoder_layers)]
        self.norm = final_norm(config)

    def forward(self, x, *, hide=None):
        for layer in self.layers:
            x = layer.forward(x, hide=hide)
        return self.norm.forward(x)

    def backward(self, d_memory):
        d_x = self.norm.backward(d_memory)
        for layer in reversed(self.layers):
            d_x = layer.backward(d_x)
        return d_x
