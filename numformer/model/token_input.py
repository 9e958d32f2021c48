"""The way into either stack: from token ids to vectors that know their position."""

import math

import numpy as np

from numformer.cache import given
from numformer.core import Array, Layer, Seed
from numformer.layers import Dropout, Embedding, LearnedPositions, SinusoidalPositions
from numformer.model.config import TransformerConfig


class TokenInput(Layer):
    """Dropout(embedding(ids) * sqrt(D) + positions), taking (B, T) to (B, T, D)."""

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(self, vocab_size: int, config: TransformerConfig, *, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        # Embedding rows start with length 1; scaled, they are about as loud as the positions.
        scale = math.sqrt(config.d_model) if config.scale_embeddings else 1.0
        self.embedding = Embedding(vocab_size, config.d_model, scale=scale, rng=rng)
        self.positions: Layer = (
            LearnedPositions(config.max_length, config.d_model, rng=rng)
            if config.positions == "learned"
            else SinusoidalPositions(config.max_length, config.d_model)
        )
        self.dropout = Dropout(config.dropout, rng=rng)

    def forward(self, ids: Array, *, start: int | None = None) -> Array:
        x = self.positions.forward(self.embedding.forward(ids), **given(start=start))
        return self.dropout.forward(x)

    def backward(self, d_x: Array) -> None:
        self.embedding.backward(self.positions.backward(self.dropout.backward(d_x)))
