"""GPT, Llama and BERT are each the translator's encoder, built from other parts.

So there is no forward or backward here: they are those of encoder.py.
"""

from typing import Any

from numpy.random import Generator

from numformer.core import Layer
from numformer.layers import (
    FeedForward,
    GatedFeedForward,
    GELUFeedForward,
    GroupedQueryAttention,
    Identity,
    LayerNorm,
    LearnedPositions,
    MultiHeadAttention,
    PostNorm,
    PreNorm,
    RMSNorm,
    SelfAttention,
)
from numformer.model.encoder import Encoder, EncoderLayer
from numformer.model.stack_config import LanguageModelConfig

Arrangement = type[PreNorm | PostNorm]


class Block(EncoderLayer):
    def __init__(self, config: LanguageModelConfig, arrangement: Arrangement, rng: Generator):
        def add_norm(sublayer: Layer) -> PreNorm | PostNorm:
            block = arrangement(sublayer, config.d_model, dropout=config.dropout, rng=rng)
            vars(block)["norm"] = norm(config)
            return block

        self.self_attention = add_norm(SelfAttention(_heads(config, rng)))
        self.feed_forward = add_norm(_feed_forward(config, rng))


class Stack(Encoder):
    def __init__(self, config: LanguageModelConfig, arrangement: Arrangement, rng: Generator):
        self.layers = [Block(config, arrangement, rng) for _ in range(config.num_layers)]
        vars(self)["norm"] = norm(config) if arrangement is PreNorm else Identity()


def norm(config: LanguageModelConfig) -> Layer:
    return (RMSNorm if config.norm == "rms" else LayerNorm)(config.d_model, config.norm_eps)


def added_positions(config: LanguageModelConfig, rng: Generator) -> Layer:
    """Rotary positions add nothing: they work inside each attention."""
    if config.positions == "rotary":
        return Identity()
    return LearnedPositions(config.max_length, config.d_model, rng=rng)


def _heads(c: LanguageModelConfig, rng: Generator) -> Any:
    rotary_base = c.rotary_base if c.positions == "rotary" else None
    if c.attention_bias and not (rotary_base or c.num_groups or c.head_width):
        return MultiHeadAttention(c.d_model, c.num_heads, dropout=c.attention_dropout, rng=rng)
    return GroupedQueryAttention(
        c.d_model,
        c.num_heads,
        c.groups,
        head_width=c.head_width,
        rotary_base=rotary_base,
        bias=c.attention_bias,
        dropout=c.attention_dropout,
        rng=rng,
    )


def _feed_forward(c: LanguageModelConfig, rng: Generator) -> Layer:
    if c.activation == "relu":
        return FeedForward(c.d_model, c.d_ff, rng=rng)
    if c.activation == "gated_silu":
        return GatedFeedForward(c.d_model, c.d_ff, bias=c.gated_bias, rng=rng)
    return GELUFeedForward(c.d_model, c.d_ff, tanh=c.activation == "tanh_gelu", rng=rng)
