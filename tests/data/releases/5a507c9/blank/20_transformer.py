"""transformer (chapter 9)

Put the whole model together, and send a gradient from the logits back to both embeddings.

    TokenInput    ids (B, T) -> embedding -> positions -> dropout -> (B, T, D)
    Transformer   source_ids (B, S) and decoder_input_ids (B, T) -> logits (B, T, V)

The embedding already scales by sqrt(D), and self.positions.forward(x) returns x with the
positions already added. The stacks are called like this:

    self.encoder.forward(source, hide=...)
    self.decoder.forward(target, memory, hide=..., hide_memory=...)
    d_target, d_memory = self.decoder.backward(...)

Make the masks yourself. Nothing may look at the source's padding, and a target token may look
neither ahead nor at the target's padding. Ids have no gradient: both backwards return nothing.

Read:   tutorials/09-the-whole-model.md, in the numformer repository
Check:  numformer exercises check transformer
Stuck:  numformer exercises hint transformer
"""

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
        raise NotImplementedError  # replace this line

    def backward(self, d_x):
        raise NotImplementedError  # replace this line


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
        raise NotImplementedError  # replace this line

    def backward(self, d_logits):
        raise NotImplementedError  # replace this line
