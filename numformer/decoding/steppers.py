"""Running the decoder one token at a time: the plain way, and with a key/value cache."""

from typing import Protocol

import numpy as np

from numformer.core import Array, Layer, named_layers
from numformer.layers import CrossAttention, SelfAttention, look_ahead_mask, padding_mask
from numformer.model import Transformer
from numformer.swap import replicate


class Stepper(Protocol):
    """All that a search needs from a model. Each row is one unfinished translation."""

    def step(self, ids: Array) -> Array:
        """Append one token to each row, (N,), and return the logits of the next, (N, V)."""

    def reorder(self, rows: Array) -> None:
        """Carry on with these rows, in this order. A row may be repeated or left out."""


class _Encoded:
    """A private copy of the model, without dropout, that has read the source sentences."""

    def __init__(self, model: Transformer, source_ids: Array) -> None:
        self.model = replicate(model, share_gradients=True).eval()
        self.hide_source = padding_mask(source_ids)
        source = self.model.source_input.forward(source_ids)
        self.memory = self.model.encoder.forward(source, hide=self.hide_source)

    def next_logits(self, ids: Array, hide: Array | None) -> Array:
        target = self.model.target_input.forward(ids)
        decoded = self.model.decoder.forward(
            target, self.memory, hide=hide, hide_memory=self.hide_source
        )
        return self.model.output.forward(decoded[:, -1])

    def reorder(self, rows: Array) -> None:
        self.memory, self.hide_source = self.memory[rows], self.hide_source[rows]


class UncachedStepper(_Encoded):
    """Runs the decoder over the whole prefix at every step. Slow, and plainly right."""

    def __init__(self, model: Transformer, source_ids: Array) -> None:
        super().__init__(model, source_ids)
        self.prefix = np.zeros((len(source_ids), 0), np.int64)

    def step(self, ids: Array) -> Array:
        self.prefix = np.column_stack([self.prefix, ids])
        return self.next_logits(self.prefix, look_ahead_mask(self.prefix.shape[1]))

    def reorder(self, rows: Array) -> None:
        super().reorder(rows)
        self.prefix = self.prefix[rows]


class CachedStepper(_Encoded):
    """Runs the decoder on the newest token only.

    Earlier tokens cannot see later ones, so their keys and values never change. Wrapping the key
    and value projections is enough to keep them; attention itself knows nothing of the cache.
    """

    def __init__(self, model: Transformer, source_ids: Array) -> None:
        super().__init__(model, source_ids)
        self.model.target_input.positions = _Counting(self.model.target_input.positions)
        self.caches: list[_Cache] = []
        for _, layer in named_layers(self.model.decoder):
            if isinstance(layer, SelfAttention | CrossAttention):
                for name in ("key", "value"):
                    kind = _Appending if isinstance(layer, SelfAttention) else _ComputedOnce
                    self.caches.append(kind(getattr(layer.heads, name)))
                    setattr(layer.heads, name, self.caches[-1])

    def step(self, ids: Array) -> Array:
        logits = self.next_logits(ids[:, None], hide=None)  # there is no future to hide
        self.memory = self.memory[:, :0]  # now in the caches, so not worth reordering
        return logits

    def reorder(self, rows: Array) -> None:
        super().reorder(rows)
        for cache in self.caches:
            if cache.kept is not None:
                cache.kept = cache.kept[rows]


class _Cache(Layer):
    def __init__(self, projection: Layer) -> None:
        self.projection = projection
        self.kept: Array | None = None  # (N, K, D)


class _Appending(_Cache):
    """For self-attention: project the new token, and return it after all the earlier ones."""

    def forward(self, x: Array) -> Array:
        new = self.projection.forward(x)
        self.kept = new if self.kept is None else np.concatenate([self.kept, new], axis=1)
        return self.kept


class _ComputedOnce(_Cache):
    """For cross-attention: the memory is the same at every step, and so is its projection."""

    def forward(self, memory: Array) -> Array:
        if self.kept is None:
            self.kept = self.projection.forward(memory)
        return self.kept


class _Counting(Layer):
    """Gives each new token the next position, though it arrives alone."""

    def __init__(self, positions: Layer) -> None:
        self.positions = positions
        self.count = 0

    def forward(self, x: Array) -> Array:
        y: Array = self.positions.forward(x, start=self.count)
        self.count += 1
        return y
