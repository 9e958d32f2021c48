"""BERT: one stack in which every token sees every other, and two heads to put on it."""

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.layers import (
    GELU,
    Dropout,
    Embedding,
    Linear,
    OutputProjection,
    PostNorm,
    ReLU,
    TanhGELU,
)
from numformer.layers.tanh import Tanh
from numformer.model.adapters import attach_adapters
from numformer.model.stack import Stack, added_positions, norm
from numformer.model.stack_config import BertConfig
from numformer.support.checks import check_batches, check_length, hidden_keys


class Bert(Layer):
    """From ids (B, T) to a vector for each, (B, T, D).

    No id is padding. `hide` is True for ids that none may attend to: (B, T), or 4-D.
    `segment_ids`, (B, T), are 1 for the second sentence of a pair.
    """

    def __init__(self, config: BertConfig, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.config = config
        self.embedding = Embedding(config.vocab_size, config.d_model, rng=rng)
        self.segments = Embedding(config.num_segments, config.d_model, rng=rng)
        self.positions = added_positions(config, rng)
        self.norm = norm(config)
        self.dropout = Dropout(config.embedding_dropout, rng=rng)
        self.stack = Stack(config, PostNorm, rng)

    def forward(
        self, ids: Array, *, hide: Array | None = None, segment_ids: Array | None = None
    ) -> Array:
        ids = np.asarray(ids)
        segment_ids = np.broadcast_to(0 if segment_ids is None else segment_ids, ids.shape)
        check_batches(ids)
        check_length(ids.shape[1], self.config.max_length)
        x = self.embedding.forward(ids) + self.segments.forward(segment_ids)  # (B, T, D)
        x = self.dropout.forward(self.norm.forward(self.positions.forward(x)))
        return self.stack.forward(x, hide=None if hide is None else hidden_keys(hide, ids))

    def backward(self, d_out: Array) -> None:
        d_x = self.stack.backward(d_out)
        d_x = self.positions.backward(self.norm.backward(self.dropout.backward(d_x)))
        self.segments.backward(d_x)  # a sum hands its gradient to both of its terms
        self.embedding.backward(d_x)


class MaskedModel(Layer):
    """From ids (B, T), some of them masked, to the logits of what stood there, (B, T, V)."""

    def __init__(self, config: BertConfig, rng: Seed = None) -> None:
        if config.lora_rank:
            raise ValueError("LoRA is for a LanguageModel or a Classifier")
        rng = np.random.default_rng(rng)
        self.config = config
        self.bert = Bert(config, rng)
        self.transform = Linear(config.d_model, config.d_model, rng=rng)
        self.activation = {"relu": ReLU, "gelu": GELU, "tanh_gelu": TanhGELU}[config.activation]()
        self.norm = norm(config)
        self.output = OutputProjection(config.d_model, config.vocab_size, rng=rng)
        if config.tie_embeddings:
            self.output.weight = self.bert.embedding.weight

    def forward(self, ids: Array, **options: Array | None) -> Array:
        x = self.transform.forward(self.bert.forward(ids, **options))  # (B, T, D)
        return self.output.forward(self.norm.forward(self.activation.forward(x)))

    def backward(self, d_logits: Array) -> None:
        d_x = self.activation.backward(self.norm.backward(self.output.backward(d_logits)))
        self.bert.backward(self.transform.backward(d_x))


class Classifier(Layer):
    """From ids (B, T) to the logits of each text's class, (B, C), read off its first token."""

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
        self.remember(x.shape)
        pooled = self.tanh.forward(self.pool.forward(x[:, 0]))  # (B, D)
        return self.classes.forward(self.dropout.forward(pooled))

    def backward(self, d_logits: Array) -> None:
        (shape,) = self.recall()
        d_pooled = self.dropout.backward(self.classes.backward(d_logits))
        d_first = self.pool.backward(self.tanh.backward(d_pooled))  # (B, D)
        d_x = np.zeros(shape, d_first.dtype)  # the other tokens count only through attention
        d_x[:, 0] = d_first
        self.bert.backward(d_x)
