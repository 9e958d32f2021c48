"""The key/value cache: wrappers for a decoder's layers, which remember from step to step.

Earlier tokens cannot see later ones, so their keys and values never change. Wrapping the key and
value projections is enough to keep them; attention itself knows nothing of the cache.
"""

from typing import TypeVar

import numpy as np

from numformer.core import Array, Layer
from numformer.layers.attention import transpose

ROOM = 4  # tokens. With more, the cache grows less often, and a beam copies more that is empty.


class Cache(Layer):
    def __init__(self, projection: Layer) -> None:
        self.projection = projection
        self.kept: Array | None = None

    def reorder(self, rows: Array) -> None:
        if self.kept is not None:
            self.kept = self.kept.take(rows, axis=0)


class Appending(Cache):
    """For self-attention: project the new tokens, and return them after all the earlier ones."""

    length = 0

    def forward(self, x: Array) -> Array:
        new = self.projection.forward(x)  # (N, T, D), where T is 1 but for a prompt
        start, self.length = self.length, self.length + new.shape[1]
        if self.kept is None or self.length > self.kept.shape[1]:
            # Growing copies everything, so grow by several.
            room = np.zeros((len(new), max(ROOM, new.shape[1]), new.shape[2]), new.dtype)
            self.kept = room if self.kept is None else np.concatenate([self.kept, room], axis=1)
        self.kept[:, start : self.length] = new
        return self.kept[:, : self.length]  # (N, K, D)


class ComputedOnce(Cache):
    """For cross-attention: the memory is the same at every step, and so is its projection."""

    def forward(self, memory: Array) -> Array:
        if self.kept is None:
            # Stored as (B, D, S), where each head's numbers lie together and are quicker to read.
            self.kept = transpose(self.projection.forward(memory)).copy()
        return transpose(self.kept)


class Counting(Layer):
    """Gives each new token the next position, though it arrives alone."""

    def __init__(self, positions: Layer) -> None:
        self.positions = positions
        self.count = 0

    def forward(self, x: Array) -> Array:
        y: Array = self.positions.forward(x, start=self.count)
        self.count += x.shape[-2]
        return y


class SharingMemory(Layer):
    """Cross-attention for N rows that translate B sentences, as the beams of a search do.

    No query sees another. So a sentence's rows can ask together, as if they were one sequence,
    and its keys and values need no copy for each.
    """

    def __init__(self, attention: Layer, count: int) -> None:
        self.attention = attention
        self.seats = seats_for(np.arange(count))

    def forward(self, x: Array, memory: Array, *, hide: Array) -> Array:
        sentence, place = self.seats  # (N,) each
        queries = np.zeros((len(memory), place.max() + 1, x.shape[-1]), x.dtype)  # (B, W, D)
        queries[sentence, place] = x[:, 0]
        answers: Array = self.attention.forward(queries, memory, hide=hide)
        return answers[sentence, place, None]  # (N, 1, D)


def seats_for(sentence: Array) -> tuple[Array, Array]:
    """Each row's sentence, and how many rows before it have the same one."""
    order = np.argsort(sentence, kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(order)) - np.searchsorted(sentence[order], sentence[order])
    return sentence, place


AnyCache = TypeVar("AnyCache", bound=Cache)


def add_caches(attention: Layer, kind: type[AnyCache]) -> list[AnyCache]:
    """Wrap the key and value projections of a SelfAttention or CrossAttention."""
    heads = vars(attention)["heads"]
    heads.key, heads.value = kind(heads.key), kind(heads.value)
    return [heads.key, heads.value]
