"""Running the decoder one token at a time: the plain way, and with a key/value cache."""

from contextlib import nullcontext
from typing import Protocol

import numpy as np

from numformer.core import Array, Layer
from numformer.layers import look_ahead_mask, padding_mask
from numformer.model import Transformer
from numformer.model.stock import is_stock
from numformer.recording import is_recorded
from numformer.swap import in_eval_mode, replicate


class Stepper(Protocol):
    """All that a search needs from a model. Each row is one unfinished translation."""

    def step(self, ids: Array) -> Array:
        """Append one token to each row, (N,), and return the logits of the next, (N, V)."""

    def reorder(self, rows: Array) -> None:
        """Carry on with these rows, in this order. A row may be repeated or left out."""


class UncachedStepper:
    """Runs the decoder over the whole prefix at every step. Slow, and plainly right.

    Of a stock model it runs the encoder only once. Of any other, it calls `forward` itself.
    """

    def __init__(self, model: Transformer, source_ids: Array) -> None:
        self.recorded = is_recorded(model)
        self.model = model if self.recorded else replicate(model, share_gradients=True).eval()
        self.source_ids = np.asarray(source_ids)
        self.prefix = np.zeros((len(source_ids), 0), np.int64)
        self.memory: Array | None = None
        if is_stock(model) and not self.recorded:
            source = self.model.source_input.forward(self.source_ids)
            self.memory = self.model.encoder.forward(source, hide=padding_mask(self.source_ids))

    def step(self, ids: Array) -> Array:
        self.prefix = np.column_stack([self.prefix, ids])
        hide = padding_mask(self.prefix) | look_ahead_mask(self.prefix.shape[1])
        return self.next_logits(self.prefix, hide)

    def next_logits(self, ids: Array, hide: Array | None) -> Array:
        model = self.model
        if self.memory is None:
            with in_eval_mode(model) if self.recorded else nullcontext():
                return model.forward(self.source_ids, ids)[:, -1]
        target, hide_source = model.target_input.forward(ids), padding_mask(self.source_ids)
        decoded = model.decoder.forward(target, self.memory, hide=hide, hide_memory=hide_source)
        return model.output.forward(decoded[:, -1])

    def reorder(self, rows: Array) -> None:
        self.source_ids, self.prefix = self.source_ids[rows], self.prefix[rows]
        if self.memory is not None:
            self.memory = self.memory[rows]


class CachedStepper(UncachedStepper):
    """Runs the decoder on the newest token only, if the model is stock: see model/stock.py.

    Earlier tokens cannot see later ones, so their keys and values never change. Wrapping the key
    and value projections is enough to keep them; attention itself knows nothing of the cache.
    """

    def __init__(self, model: Transformer, source_ids: Array) -> None:
        super().__init__(model, source_ids)
        self.caches: list[_Cache] = []
        if self.memory is None:
            return
        self.model.target_input.positions = _Counting(self.model.target_input.positions)
        for layer in self.model.decoder.layers:
            for block, kind in [
                (layer.self_attention, _Appending),
                (layer.cross_attention, _ComputedOnce),
            ]:
                heads = vars(block.sublayer)["heads"]
                heads.key, heads.value = kind(heads.key), kind(heads.value)
                self.caches += [heads.key, heads.value]

    def step(self, ids: Array) -> Array:
        if self.memory is None:
            return super().step(ids)
        self.prefix = np.column_stack([self.prefix, ids])
        padding = padding_mask(self.prefix)  # there is no future to hide
        logits = self.next_logits(self.prefix[:, -1:], padding if padding.any() else None)
        self.memory = self.memory[:, :0]  # now in the caches, so not worth reordering
        return logits

    def reorder(self, rows: Array) -> None:
        sources = self.source_ids
        super().reorder(rows)
        # Beams mostly change places within their own sentence, whose memory they all share.
        same_sources = np.array_equal(sources, self.source_ids)
        for cache in self.caches:
            if cache.kept is not None and not (same_sources and isinstance(cache, _ComputedOnce)):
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
