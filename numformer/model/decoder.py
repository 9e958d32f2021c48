"""The decoder, which reads the target so far and the encoder's memory of the source."""

import numpy as np

from numformer.cache import Cache, given
from numformer.core import Array, Layer, Seed
from numformer.model import blocks
from numformer.model.config import TransformerConfig


class DecoderLayer(Layer):
    """Self-attention, cross-attention and feed-forward, each inside its Add & Norm.

    x is (B, T, D) and memory (B, S, D). `hide` masks the target, and `hide_memory` the source.
    """

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(self, config: TransformerConfig, *, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.self_attention = blocks.self_attention_block(config, rng)
        self.cross_attention = blocks.cross_attention_block(config, rng)
        self.feed_forward = blocks.feed_forward_block(config, rng)

    def forward(
        self,
        x: Array,
        memory: Array,
        *,
        hide: Array | None = None,
        hide_memory: Array | None = None,
        cache: Cache | None = None,
    ) -> Array:
        x = self.self_attention.forward(x, hide=hide, **given(cache=cache))
        x = self.cross_attention.forward(x, memory, hide=hide_memory, **given(cache=cache))
        x = self.feed_forward.forward(x)
        return x

    def backward(self, d_y: Array) -> tuple[Array, Array]:
        d_x = self.feed_forward.backward(d_y)
        d_x, d_memory = self.cross_attention.backward(d_x)
        d_x = self.self_attention.backward(d_x)
        return d_x, d_memory


class Decoder(Layer):
    """A stack of decoder layers, which all read the same memory. (B, T, D) -> (B, T, D)."""

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(self, config: TransformerConfig, *, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.layers = [DecoderLayer(config, rng=rng) for _ in range(config.num_decoder_layers)]
        self.norm = blocks.final_norm(config)

    def forward(
        self,
        x: Array,
        memory: Array,
        *,
        hide: Array | None = None,
        hide_memory: Array | None = None,
        cache: Cache | None = None,
    ) -> Array:
        for layer in self.layers:
            x = layer.forward(x, memory, hide=hide, hide_memory=hide_memory, **given(cache=cache))
        return self.norm.forward(x)

    def backward(self, d_out: Array) -> tuple[Array, Array]:
        d_x = self.norm.backward(d_out)
        d_memories = []
        for layer in reversed(self.layers):
            d_x, d_memory = layer.backward(d_x)
            d_memories.append(d_memory)
        # Every layer read the memory, so its gradient is the sum of theirs.
        return d_x, sum(d_memories[1:], start=d_memories[0])
