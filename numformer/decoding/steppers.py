"""Running the decoder one token at a time: the plain way, and with a key/value cache."""

from contextlib import nullcontext
from typing import Protocol

import numpy as np

from numformer.core import Array
from numformer.decoding import cache
from numformer.layers import look_ahead_mask, padding_mask
from numformer.model import Transformer
from numformer.model.stock import is_stock
from numformer.recording import is_recorded
from numformer.swap import in_eval_mode, replicate
from numformer.text.padding import trimmed

_ENCODER_TOKENS = 1024  # at a time, so that the arrays of a pass fit in the processor's cache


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
            self.memory = _encode(self.model, self.source_ids)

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

    Its `source_ids` and `memory` then have a row for each sentence, not for each translation.
    """

    def __init__(self, model: Transformer, source_ids: Array) -> None:
        super().__init__(model, source_ids)
        self.by_row: list[cache.Appending] = []
        self.by_sentence: list[cache.ComputedOnce] = []
        self.sharers: list[cache.SharingMemory] = []
        self.sentence = np.arange(len(source_ids))  # that each row translates
        if self.memory is None:
            return
        self.model.target_input.positions = cache.Counting(self.model.target_input.positions)
        for layer in self.model.decoder.layers:
            cross = layer.cross_attention
            self.by_row += cache.add_caches(layer.self_attention.sublayer, cache.Appending)
            self.by_sentence += cache.add_caches(cross.sublayer, cache.ComputedOnce)
            cross.sublayer = cache.SharingMemory(cross.sublayer, len(source_ids))
            self.sharers.append(cross.sublayer)

    def step(self, ids: Array) -> Array:
        if self.memory is None:
            return super().step(ids)
        self.prefix = np.column_stack([self.prefix, ids])
        padding = padding_mask(self.prefix)  # there is no future to hide
        logits = self.next_logits(self.prefix[:, -1:], padding if padding.any() else None)
        self.memory = self.memory[:, :0]  # now in the caches, so not worth reordering
        return logits

    def reorder(self, rows: Array) -> None:
        if self.memory is None:
            super().reorder(rows)
            return
        before = np.arange(len(self.prefix))
        if np.array_equal(rows := before[rows], before):
            return
        self.prefix = self.prefix[rows]
        for own in self.by_row:
            own.reorder(rows)
        remaining, self.sentence = np.unique(self.sentence[rows], return_inverse=True)
        seats = cache.seats_for(self.sentence)
        for sharer in self.sharers:
            sharer.seats = seats
        if len(remaining) < len(self.memory):
            self.source_ids, self.memory = self.source_ids[remaining], self.memory[remaining]
            for shared in self.by_sentence:
                shared.reorder(remaining)


def _encode(model: Transformer, source_ids: Array) -> Array:
    """The (B, S, D) memory, found for a few sentences at a time, and without needless padding."""
    count, length = source_ids.shape
    memories = []
    for ids in np.array_split(source_ids, min(count, 1 + count * length // _ENCODER_TOKENS)):
        ids = trimmed(ids)
        memory = model.encoder.forward(model.source_input.forward(ids), hide=padding_mask(ids))
        memories.append(np.pad(memory, [(0, 0), (0, length - ids.shape[1]), (0, 0)]))
    return np.concatenate(memories)
