"""Running the decoder one token at a time: the plain way, and with a key/value cache."""

from typing import Protocol

import numpy as np

from numformer.cache import Cache
from numformer.core import Array, Layer
from numformer.decoding.predictor import Predictor
from numformer.layers import padding_mask
from numformer.memory import forward_only
from numformer.mixing import is_built_in
from numformer.model import Transformer


class Stepper(Protocol):
    """All that a search needs from a model. Each row is one unfinished translation."""

    def step(self, ids: Array) -> Array:
        """Append one token to each row, (N,), and return the logits of the next, (N, V)."""

    def reorder(self, rows: Array) -> None:
        """Carry on with these rows, in this order. A row may be repeated or left out."""


class UncachedStepper:
    """Runs the decoder over the whole prefix at every step. Slow, and plainly right."""

    def __init__(self, model: Layer, source_ids: Array) -> None:
        self.predictor = Predictor(model)
        self.source_ids = np.asarray(source_ids)  # (N, S)
        self.prefix = np.zeros((len(source_ids), 0), np.int64)  # (N, tokens so far)
        self.memory: Array | None = None  # (N, S, D), if the source need be encoded only once
        if type(model) is Transformer and is_built_in(model) and self.predictor.allows("batches"):
            with forward_only():
                self.memory = self.predictor.model.encode(self.source_ids)

    def step(self, ids: Array) -> Array:
        self.prefix = np.column_stack([self.prefix, ids])
        if self.memory is None:
            return self.predictor.forward(self.source_ids, self.prefix)[:, -1]
        model = self.predictor.model
        with forward_only():
            decoded = model.decode(self.prefix, self.memory, padding_mask(self.source_ids))
            return model.output.forward(decoded[:, -1])

    def reorder(self, rows: Array) -> None:
        self.source_ids, self.prefix = self.source_ids[rows], self.prefix[rows]
        if self.memory is not None:
            self.memory = self.memory[rows]


class CachedStepper:
    """Runs the decoder on the newest token only. If the layers allow no cache, it does without."""

    def __init__(self, model: Layer, source_ids: Array) -> None:
        self.predictor = Predictor(model)
        self.source_ids, self.cache = np.asarray(source_ids), Cache()
        self.plain = None if self.predictor.allows("cache") else UncachedStepper(model, source_ids)

    def step(self, ids: Array) -> Array:
        if self.plain:
            return self.plain.step(ids)
        newest = np.reshape(ids, (-1, 1))  # (N, 1)
        return self.predictor.forward(self.source_ids, newest, cache=self.cache)[:, -1]

    def reorder(self, rows: Array) -> None:
        self.source_ids = self.source_ids[rows]
        (self.plain or self.cache).reorder(rows)
