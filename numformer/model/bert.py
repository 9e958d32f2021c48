"""BERT: one stack in which every token sees every other, and two heads to put on it."""

import numpy as np

from numformer.cache import given
from numformer.core import Array, Layer, Seed, check_no_later_forward, mark_forward
from numformer.layers import (
    GELU,
    Dropout,
    Embedding,
    Linear,
    OutputProjection,
    ReLU,
    Tanh,
    TanhGELU,
)
from numformer.layers.masks import first_position, first_real_token
from numformer.model import parts
from numformer.model.adapters import attach_adapters
from numformer.model.text_config import BertConfig
from numformer.support.checks import check_texts, hidden_keys


class BertBlock(Layer):
    """norm(x + attention(x)), and then norm(x + feed_forward(x)). (B, T, D) -> (B, T, D)."""

    mixes = "positions"
    handles = ("padding",)

    def __init__(self, config: BertConfig, *, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.attention = parts.attention(config, rng)
        self.attention_dropout = Dropout(config.dropout, rng=rng)
        self.attention_norm = parts.norm(config)
        self.feed_forward = parts.feed_forward(config, rng)
        self.feed_forward_dropout = Dropout(config.dropout, rng=rng)
        self.feed_forward_norm = parts.norm(config)

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        branch = self.attention.forward(x, x, x, hide=hide)
        x = self.attention_norm.forward(x + self.attention_dropout.forward(branch))

        branch = self.feed_forward.forward(x)
        return self.feed_forward_norm.forward(x + self.feed_forward_dropout.forward(branch))

    def backward(self, d_y: Array) -> Array:
        d_sum = self.feed_forward_norm.backward(d_y)
        d_branch = self.feed_forward_dropout.backward(d_sum)
        d_x = d_sum + self.feed_forward.backward(d_branch)  # around the branch, and through it

        d_sum = self.attention_norm.backward(d_x)
        d_branch = self.attention_dropout.backward(d_sum)
        d_query, d_key, d_value = self.attention.backward(d_branch)  # x was all three
        return d_sum + (d_query + d_key + d_value)


class Bert(Layer):
    """From ids (B, T) to a vector for each, (B, T, D).

    No id means padding. Instead `hide`, (B, T), is True where the padding is.
    `segment_ids`, (B, T), are 1 for the second sentence of a pair.
    """

    mixes = "positions"
    handles = ("padding",)

    def __init__(self, config: BertConfig, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.config = config
        self.embedding = Embedding(config.vocab_size, config.d_model, rng=rng)
        self.segments = Embedding(config.num_segments, config.d_model, rng=rng)
        self.positions = parts.positions(config, rng)
        self.norm = parts.norm(config)
        self.dropout = Dropout(config.embedding_dropout, rng=rng)
        self.blocks = [BertBlock(config, rng=rng) for _ in range(config.num_layers)]

    def forward(
        self, ids: Array, *, hide: Array | None = None, segment_ids: Array | None = None
    ) -> Array:
        ids = np.asarray(ids)
        check_texts(ids, self.config.max_length)
        segment_ids = np.broadcast_to(0 if segment_ids is None else segment_ids, ids.shape)
        hide = hidden_keys(hide, ids)  # only the padding: a token may look ahead

        x = self.embedding.forward(ids) + self.segments.forward(segment_ids)  # (B, T, D)
        if self.positions is not None:
            x = self.positions.forward(x, **given(start=first_position(0, hide)))
        x = self.dropout.forward(self.norm.forward(x))
        for block in self.blocks:
            x = block.forward(x, hide=hide)
        mark_forward(self, x)
        return x

    def backward(self, d_x: Array) -> None:
        check_no_later_forward(self)
        for block in reversed(self.blocks):
            d_x = block.backward(d_x)
        d_x = self.norm.backward(self.dropout.backward(d_x))
        if self.positions is not None:
            d_x = self.positions.backward(d_x)
        self.segments.backward(d_x)  # a sum hands its gradient to both of its terms
        self.embedding.backward(d_x)


class MaskedModel(Layer):
    """From ids (B, T), some of them masked, to the logits of what stood there, (B, T, V)."""

    mixes = "positions"
    handles = ("padding",)

    def __init__(self, config: BertConfig, rng: Seed = None) -> None:
        if config.lora_rank:
            raise ValueError("LoRA is for a LanguageModel or a Classifier")
        rng = np.random.default_rng(rng)
        self.config = config
        self.bert = Bert(config, rng)
        self.transform = Linear(config.d_model, config.d_model, rng=rng)
        self.activation = {"relu": ReLU, "gelu": GELU, "tanh_gelu": TanhGELU}[config.activation]()
        self.norm = parts.norm(config)
        self.output = OutputProjection(config.d_model, config.vocab_size, rng=rng)
        if config.tie_embeddings:
            self.output.weight = self.bert.embedding.weight

    def forward(self, ids: Array, **options: Array | None) -> Array:
        x = self.transform.forward(self.bert.forward(ids, **options))  # (B, T, D)
        logits = self.output.forward(self.norm.forward(self.activation.forward(x)))  # (B, T, V)
        mark_forward(self, logits)
        return logits

    def backward(self, d_logits: Array) -> None:
        check_no_later_forward(self)
        d_x = self.activation.backward(self.norm.backward(self.output.backward(d_logits)))
        self.bert.backward(self.transform.backward(d_x))


class Classifier(Layer):
    """From ids (B, T) to the logits of each text's class, (B, C), read off its first token."""

    mixes = "positions"
    handles = ("padding",)

    def __init__(self, config: BertConfig, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.config = config
        self.bert = Bert(config, rng)
        self.pool = Linear(config.d_model, config.d_model, rng=rng)
        self.tanh = Tanh()
        self.dropout = Dropout(config.class_dropout, rng=rng)
        self.classes = Linear(config.d_model, config.num_classes, rng=rng)
        if config.lora_rank:
            attach_adapters(self.bert, config.lora_rank, rng)

    def forward(self, ids: Array, **options: Array | None) -> Array:
        x = self.bert.forward(ids, **options)  # (B, T, D)
        padding = hidden_keys(options.get("hide"), np.asarray(ids))
        first = np.arange(len(x)), first_real_token(padding)
        self.remember(first, x.shape)
        pooled = self.tanh.forward(self.pool.forward(x[first]))  # (B, D)
        logits = self.classes.forward(self.dropout.forward(pooled))  # (B, C)
        mark_forward(self, logits)
        return logits

    def backward(self, d_logits: Array) -> None:
        check_no_later_forward(self)
        first, shape = self.recall()
        d_pooled = self.dropout.backward(self.classes.backward(d_logits))
        d_first = self.pool.backward(self.tanh.backward(d_pooled))  # (B, D)
        d_x = np.zeros(shape, d_first.dtype)  # the other tokens count only through attention
        d_x[first] = d_first
        self.bert.backward(d_x)
