"""The decoder-only language model: GPT-2, and with other parts in the same places, Llama.

                GPT-2                       Llama
positions       learned, added to x         rotary (RoPE), inside attention
norm            LayerNorm                   RMSNorm
attention       MultiHeadAttention          GroupedQueryAttention
feed-forward    GELUFeedForward             GatedFeedForward (SwiGLU)

Mistral is Llama with SlidingWindowAttention, and Mixtral is Llama with a MixtureOfExperts.
"""

import numpy as np

from numformer.cache import Cache, given, wanted
from numformer.core import Array, Layer, Seed, check_no_later_forward, mark_forward
from numformer.layers import Dropout, Embedding, OutputProjection
from numformer.layers.masks import causal_mask, first_position
from numformer.model import parts
from numformer.model.adapters import attach_adapters
from numformer.model.balancing import balance_experts
from numformer.model.text_config import LanguageModelConfig
from numformer.support.checks import check_texts, hidden_keys


class GPTBlock(Layer):
    """x + attention(norm(x)), and then x + feed_forward(norm(x)). (B, T, D) -> (B, T, D)."""

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(self, config: LanguageModelConfig, number: int = 0, *, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.attention = parts.attention(config, rng, number)
        self.attention_dropout = Dropout(config.dropout, rng=rng)
        self.attention_norm = parts.norm(config)
        self.feed_forward = parts.feed_forward(config, rng)
        self.feed_forward_dropout = Dropout(config.dropout, rng=rng)
        self.feed_forward_norm = parts.norm(config)

    def forward(self, x: Array, *, hide: Array | None = None, cache: Cache | None = None) -> Array:
        normed = self.attention_norm.forward(x)
        branch = self.attention.forward(normed, normed, normed, hide=hide, **given(cache=cache))
        x = x + self.attention_dropout.forward(branch)

        normed = self.feed_forward_norm.forward(x)
        branch = self.feed_forward.forward(normed)
        return x + self.feed_forward_dropout.forward(branch)

    def backward(self, d_y: Array) -> Array:
        d_branch = self.feed_forward_dropout.backward(d_y)
        d_normed = self.feed_forward.backward(d_branch)
        d_x = d_y + self.feed_forward_norm.backward(d_normed)  # around the branch, and through it

        d_branch = self.attention_dropout.backward(d_x)
        d_query, d_key, d_value = self.attention.backward(d_branch)  # `normed` was all three
        return d_x + self.attention_norm.backward(d_query + d_key + d_value)


class LanguageModel(Layer):
    """From ids (B, T) to the logits of each one's next token, (B, T, V).

    No id means padding. Instead `hide`, (B, T), is True where the padding is, on the left or on
    the right. With a `cache`, the ids are only those that are new.
    """

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(self, config: LanguageModelConfig, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.config = config
        self.embedding = Embedding(config.vocab_size, config.d_model, rng=rng)
        self.output = OutputProjection(config.d_model, config.vocab_size, bias=False, rng=rng)
        if config.tie_embeddings:
            self.output.weight = self.embedding.weight
        self.positions = parts.positions(config, rng)
        self.dropout = Dropout(config.embedding_dropout, rng=rng)
        self.blocks = [GPTBlock(config, number, rng=rng) for number in range(config.num_layers)]
        self.norm = parts.norm(config)
        if config.lora_rank:
            attach_adapters(self, config.lora_rank, rng)

    def forward(
        self, ids: Array, *, hide: Array | None = None, cache: Cache | None = None
    ) -> Array:
        ids = np.asarray(ids)
        earlier = 0 if cache is None else cache.length  # how many tokens came before these
        check_texts(ids, self.config.max_length, earlier)
        padding = hidden_keys(hide, ids, earlier)
        if cache is not None:
            padding = cache.read(self, ids, padding)  # with that of the earlier tokens
        hide = causal_mask(ids.shape[1], earlier, padding)

        x = self.embedding.forward(ids)  # (B, T, D)
        if self.positions is not None:
            x = self.positions.forward(x, **given(start=first_position(earlier, padding)))
        x = self.dropout.forward(x)
        for block in self.blocks:
            x = block.forward(x, hide=hide, **given(cache=cache))
        if cache is None:
            balance_experts(self, padding)  # if it has any: chapter 22
        x = self.norm.forward(x)
        logits = self.output.forward(wanted(x, cache))  # (B, T, V)
        mark_forward(self, logits, cache)
        return logits

    def backward(self, d_logits: Array) -> None:
        check_no_later_forward(self)
        d_x = self.output.backward(d_logits)  # (B, T, D)
        d_x = self.norm.backward(d_x)
        for block in reversed(self.blocks):
            d_x = block.backward(d_x)
        d_x = self.dropout.backward(d_x)
        if self.positions is not None:
            d_x = self.positions.backward(d_x)
        self.embedding.backward(d_x)  # ids have no gradient, so nothing is returned
