"""The encoder, which reads the source sentence."""

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.model import blocks
from numformer.model.config import TransformerConfig


class EncoderLayer(Layer):
    """Self-attention, then feed-forward, each inside its Add & Norm. (B, S, D) -> (B, S, D)."""

    mixes = "positions"
    handles = ("padding",)

    def __init__(self, config: TransformerConfig, *, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.self_attention = blocks.self_attention_block(config, rng)
        self.feed_forward = blocks.feed_forward_block(config, rng)

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        attended = self.self_attention.forward(x, hide=hide)
        return self.feed_forward.forward(attended)

    def backward(self, d_y: Array) -> Array:
        d_attended = self.feed_forward.backward(d_y)
        return self.self_attention.backward(d_attended)


class Encoder(Layer):
    """A stack of encoder layers. Its output, (B, S, D), is called the memory."""

    mixes = "positions"
    handles = ("padding",)

    def __init__(self, config: TransformerConfig, *, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.layers = [EncoderLayer(config, rng=rng) for _ in range(config.num_encoder_layers)]
        self.norm = blocks.final_norm(config)

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        for layer in self.layers:
            x = layer.forward(x, hide=hide)
        return self.norm.forward(x)

    def backward(self, d_memory: Array) -> Array:
        d_x = self.norm.backward(d_memory)
        for layer in reversed(self.layers):
            d_x = layer.backward(d_x)
        return d_x
