"""transformer: our solution."""

import math

import numpy as np

from numformer import Layer
from numformer.layers import (
    Dropout,
    Embedding,
    LearnedPositions,
    OutputProjection,
    SinusoidalPositions,
    look_ahead_mask,
    padding_mask,
)
from numformer.model import Decoder, Encoder


class TokenInput(Layer):
    """Dropout(embedding(ids) * sqrt(D) + positions), taking (B, T) to (B, T, D)."""

    def __init__(self, vocab_size, config, *, rng=None):
        rng = np.random.default_rng(rng)
        # Embedding rows start with length 1; scaled, they are about as loud as the positions.
        scale = math.sqrt(config.d_model) if config.scale_embeddings else 1.0
        self.embedding = Embedding(vocab_size, config.d_model, scale=scale, rng=rng)
        self.positions = (
            LearnedPositions(config.max_length, config.d_model, rng=rng)
            if config.positions == "learned"
            else SinusoidalPositions(config.max_length, config.d_model)
        )
        self.dropout = Dropout(config.dropout, rng=rng)

    def forward(self, ids):
        return self.dropout.forward(self.positions.forward(self.embedding.forward(ids)))

    def backward(self, d_x):
        self.embedding.backward(self.positions.backward(self.dropout.backward(d_x)))


class Transformer(Layer):
    """From source ids (B, S) and the target so far (B, T) to next-token logits (B, T, V).

    Id 0 is padding. `rng`, a seed or a Generator, draws the initial weights and the dropout masks.
    """

    def __init__(self, config, rng=None):
        rng = np.random.default_rng(rng)
        self.config = config
        self.source_input = TokenInput(config.source_vocab_size, config, rng=rng)
        self.encoder = Encoder(config, rng=rng)
        self.target_input = TokenInput(config.target_vocab_size, config, rng=rng)
        self.decoder = Decoder(config, rng=rng)
        self.output = OutputProjection(config.d_model, config.target_vocab_size, rng=rng)
        if config.tie_embeddings:
            # One Parameter in three layers. Each adds its gradient, so backward needs no change.
            self.target_input.embedding.weight = self.source_input.embedding.weight
            self.output.weight = self.source_input.embedding.weight

    def forward(self, source_ids, decoder_input_ids):
        source_ids, decoder_input_ids = np.asarray(source_ids), np.asarray(decoder_input_ids)
        hide_source = padding_mask(source_ids)  # (B, 1, 1, S)
        hide_future = look_ahead_mask(decoder_input_ids.shape[1])  # (T, T)
        hide_target = padding_mask(decoder_input_ids) | hide_future  # (B, 1, T, T)

        source = self.source_input.forward(source_ids)  # (B, S, D)
        memory = self.encoder.forward(source, hide=hide_source)  # (B, S, D)
        target = self.target_input.forward(decoder_input_ids)  # (B, T, D)
        decoded = self.decoder.forward(target, memory, hide=hide_target, hide_memory=hide_source)
        return self.output.forward(decoded)  # (B, T, V)

    def backward(self, d_logits):
        d_decoded = self.output.backward(d_logits)  # (B, T, D)
        d_target, d_memory = self.decoder.backward(d_decoded)
        self.target_input.backward(d_target)
        d_source = self.encoder.backward(d_memory)  # (B, S, D)
        self.source_input.backward(d_source)  # ids have no gradient, so nothing is returned
