"""From a config to the parts that a GPT, Llama or BERT block is made of."""

from functools import partial
from typing import Any

from numpy.random import Generator

from numformer.core import Layer
from numformer.layers import (
    AttentionByLength,
    DeltaAttention,
    FeedForward,
    GatedFeedForward,
    GELUFeedForward,
    GroupedQueryAttention,
    LayerNorm,
    LearnedPositions,
    MixtureOfExperts,
    MultiHeadAttention,
    RMSNorm,
    ScaledRotaryPositions,
    SlidingWindowAttention,
)
from numformer.layers.grouped_query import Rotated
from numformer.mixing import is_built_in
from numformer.model.text_config import LanguageModelConfig


def norm(config: LanguageModelConfig) -> Layer:
    return (RMSNorm if config.norm == "rms" else LayerNorm)(config.d_model, config.norm_eps)


def positions(config: LanguageModelConfig, rng: Generator) -> Layer | None:
    """None for rotary positions (RoPE), which work inside each attention."""
    if config.positions == "rotary":
        return None
    return LearnedPositions(config.max_length, config.d_model, rng=rng)


def attention(config: LanguageModelConfig, rng: Generator, number: int = 0) -> Layer:
    """That of the block with this number, from 0."""
    d_model, num_heads, dropout = config.d_model, config.num_heads, config.attention_dropout
    layer_type = config.type_of_each_layer[number]
    if layer_type == "delta":
        return DeltaAttention(d_model, num_heads, head_width=config.head_width, rng=rng)
    rotary_base = config.rotary_base if config.positions == "rotary" else None
    is_plain = layer_type == "full" and not (rotary_base or config.num_groups or config.head_width)
    heads: MultiHeadAttention | GroupedQueryAttention
    if config.attention_bias and is_plain:
        heads = MultiHeadAttention(d_model, num_heads, dropout=dropout, rng=rng)
    else:
        windowed = partial(SlidingWindowAttention, window=config.window or 0)
        heads = (GroupedQueryAttention if layer_type == "full" else windowed)(
            d_model,
            num_heads,
            config.groups,
            head_width=config.head_width,
            rotary_base=rotary_base,
            bias=config.attention_bias,
            dropout=dropout,
            rng=rng,
        )
    if is_built_in(heads) and is_built_in(heads.attention):  # in an exercise, they are a student's
        heads.attention = AttentionByLength(dropout, rng=rng)
    if not config.attention_output_bias:
        heads.output.bias = None
    if config.query_key_norm or config.rotary_factor != 1:
        heads.query, heads.key = (_varied(each, config) for each in (heads.query, heads.key))
    return heads


def _varied(plain: Any, config: LanguageModelConfig) -> Any:
    """A rotated projection as Qwen3 or Llama 3 has it."""
    rotated = Rotated(plain.projection, plain.num_heads, config.rotary_base)
    if config.query_key_norm:
        rotated.norm = RMSNorm(config.width, config.norm_eps)
    if config.rotary_factor != 1:
        scaling = config.rotary_factor, config.rotary_length, config.rotary_low, config.rotary_high
        rotated.positions = ScaledRotaryPositions(config.rotary_base, *scaling)
    return rotated


def feed_forward(config: LanguageModelConfig, rng: Generator) -> Layer:
    if config.num_experts is None:
        return _network(config, config.d_model, config.d_ff, rng)
    return MixtureOfExperts(
        config.d_model,
        config.d_ff,
        config.num_experts,
        config.top_k,
        balance=config.balance,
        renormalize=config.renormalize,
        expert=partial(_network, config),
        rng=rng,
    )


def _network(config: LanguageModelConfig, d_model: int, d_ff: int, rng: Generator) -> Layer:
    if config.activation == "relu":
        return FeedForward(d_model, d_ff, rng=rng)
    if config.activation == "gated_silu":
        return GatedFeedForward(d_model, d_ff, bias=config.gated_bias, rng=rng)
    return GELUFeedForward(d_model, d_ff, tanh=config.activation == "tanh_gelu", rng=rng)
