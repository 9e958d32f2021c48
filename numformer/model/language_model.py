"""A decoder-only language model, such as GPT-2 or Llama: one stack that cannot look ahead."""

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.layers import Dropout, Embedding, PreNorm, look_ahead_mask
from numformer.layers.without_bias import OutputWithoutBias
from numformer.model.adapters import attach_adapters
from numformer.model.stack import Stack, added_positions
from numformer.model.stack_config import LanguageModelConfig
from numformer.support.checks import check_batches, check_length, hidden_keys


class LanguageModel(Layer):
    """From ids (B, T) to the logits of each one's next token, (B, T, V).

    No id is padding. `hide` is True for ids that none may attend to: (B, T), or 4-D.
    """

    def __init__(self, config: LanguageModelConfig, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.config = config
        self.embedding = Embedding(config.vocab_size, config.d_model, rng=rng)
        self.output = OutputWithoutBias(config.d_model, config.vocab_size, rng=rng)
        if config.tie_embeddings:
            self.output.weight = self.embedding.weight
        self.positions = added_positions(config, rng)
        self.dropout = Dropout(config.embedding_dropout, rng=rng)
        self.stack = Stack(config, PreNorm, rng)
        if config.lora_rank:
            attach_adapters(self, config.lora_rank, rng)

    def forward(self, ids: Array, *, hide: Array | None = None) -> Array:
        ids = np.asarray(ids)
        check_batches(ids)
        check_length(ids.shape[1], self.config.max_length)
        hide_future = look_ahead_mask(ids.shape[1])  # (T, T)
        hide = hide_future if hide is None else hide_future | hidden_keys(hide, ids)

        x = self.dropout.forward(self.positions.forward(self.embedding.forward(ids)))  # (B, T, D)
        x = self.stack.forward(x, hide=hide)  # (B, T, D)
        return self.output.forward(x)  # (B, T, V)

    def backward(self, d_logits: Array) -> None:
        d_x = self.output.backward(d_logits)  # (B, T, D)
        d_x = self.stack.backward(d_x)
        self.embedding.backward(self.positions.backward(self.dropout.backward(d_x)))
