"""The key/value cache (KV cache).

Earlier tokens cannot see later ones, so their keys and values never change. With those kept, a
model only needs to run on the tokens that are new.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from copy import copy, deepcopy
from functools import lru_cache
from typing import Any

import numpy as np

from numformer.core import Array, Layer
from numformer.mixing import Survey
from numformer.support.special_tokens import PAD_ID

_ENCODER_TOKENS = 1024  # at a time, so that the arrays of a pass fit in the processor's cache


class Cache:
    """Keeps the keys and values of earlier tokens, so that `forward` needs only the new ones.

    Make one for each batch of texts, and give it to every call: `model.forward(new_ids,
    cache=cache)`. `length` is the number of tokens that were read so far. With `last_only`, a model
    returns the logits of the last position alone. Such a forward has no backward.
    """

    def __init__(self, *, last_only: bool = False) -> None:
        self.last_only = last_only
        self.length = 0
        self.source: Any = None  # a translator's SourceCache
        self._kept: dict[int, tuple[int, list[Array]]] = {}  # by layer: a length, and arrays
        self._dropped: dict[int, int] = {}  # by layer: how many tokens have left its window
        self._states: dict[int, Array] = {}  # by layer
        self._rows = 0  # B
        self._hide: Array | None = None  # (B, 1, 1, length): the padding so far, if there is any
        self._model: Layer | None = None
        self._unchecked: list[tuple[str, Layer]] = []  # until the second call

    def extend(self, layer: Layer, *new: Array) -> list[Array]:
        """Add the (B, ..., T, d) arrays of the new tokens to those that `layer` added before.

        Returns each with the rows of all K tokens, (B, ..., K, d).
        """
        if id(layer) not in self._kept:
            self._kept[id(layer)] = 0, [array[..., :0, :] for array in new]  # no rows yet
        start, kept = self._kept[id(layer)]
        end = start + new[0].shape[-2]
        if end > kept[0].shape[-2]:
            kept = [_with_room(array, end) for array in kept]
        for array, rows in zip(kept, new, strict=True):
            array[..., start:end, :] = rows
        self._kept[id(layer)] = end, kept
        return [array[..., :end, :] for array in kept]

    def length_of(self, layer: Layer) -> int:
        """How many tokens `layer` has added so far: the position of its next one."""
        return self._kept.get(id(layer), (0,))[0] + self._dropped.get(id(layer), 0)

    def keep_last(self, layer: Layer, count: int) -> None:
        """Forget all but the last `count` tokens that `layer` has added."""
        length, kept = self._kept[id(layer)]
        if (excess := length - count) > 0:
            kept = [array[..., excess:, :] for array in kept]  # views, until they next grow
            self._kept[id(layer)] = count, [a.copy() for a in kept] if excess > 1 else kept
            self._dropped[id(layer)] = self._dropped.get(id(layer), 0) + excess

    def state_of(self, layer: Layer, start: Array) -> Array:
        """What `layer` last gave to `keep_state`. Before that, `start`."""
        return self._states.get(id(layer), start)

    def keep_state(self, layer: Layer, state: Array) -> None:
        """For a layer whose memory is one (B, ...) array, however many tokens it has read."""
        self._states[id(layer)] = state

    @property
    def size(self) -> int:
        """How many numbers the layers keep here, for all texts together."""
        rows = (array[..., :length, :] for length, kept in self._kept.values() for array in kept)
        own = sum(array.size for array in (*rows, *self._states.values()))
        return own + (self.source.size if self.source else 0)

    @property
    def can_truncate(self) -> bool:
        """False once a token has left a window, or has been written into a state."""
        return not (self._dropped or self._states)

    def reorder(self, rows: Array) -> None:
        """Go on with these rows of the batch, in this order. A row may be repeated or left out."""
        rows = np.asarray(rows)
        if self._rows:
            before = np.arange(self._rows)
            if np.array_equal(rows := before[rows], before):
                return
            self._rows = len(rows)
        if self._hide is not None:
            self._hide = self._hide[rows]
        self._states = {key: state[rows] for key, state in self._states.items()}
        for key, (length, kept) in self._kept.items():
            self._kept[key] = length, [_rows_of(array, rows) for array in kept]
        if self.source is not None:
            self.source.follow(rows)

    def truncate(self, length: int) -> None:
        """Forget all but the first `length` tokens."""
        if length >= self.length:
            return
        if not self.can_truncate:
            raise ValueError(
                "this cache cannot go back, since a window or a delta layer has forgotten how it "
                "was. Make a new nf.Cache(), or keep a copy.deepcopy(cache) from that time."
            )
        self.length = length
        self._kept = {key: (length, kept) for key, (_, kept) in self._kept.items()}
        if self._hide is not None:
            self._hide = self._hide[..., :length]

    def read(self, model: Layer, ids: Array, hide: Array | None = None) -> Array | None:
        """A model's forward calls this first, with the new (B, T) ids and their padding mask.

        Returns the padding mask of all K tokens, (B, 1, 1, K), or None if there is no padding.
        """
        self._check(model, len(ids))
        count, total = ids.shape[1], self.length + ids.shape[1]
        if hide is None and self._hide is None:
            self._rows, self.length = len(ids), total
            return None
        hide = np.zeros((1, 1, 1, count), bool) if hide is None else hide
        if hide.shape[1:] not in [(1, 1, count), (1, 1, total)]:
            raise ValueError(f"with a cache, hide must have the shape of the ids, {ids.shape}")
        hide = hide.repeat(len(ids) // len(hide), axis=0)  # a copy, with a row for each text
        if hide.shape[-1] == count:
            unpadded = np.zeros((len(ids), 1, 1, self.length), bool)
            hide = np.concatenate([unpadded if self._hide is None else self._hide, hide], axis=-1)
        is_padded = hide.any()
        if is_padded and self.length and not hasattr(model, "padding_id"):
            before, new = np.split(~hide, [self.length], axis=-1)  # True at the real tokens
            if (before.any(axis=-1) & ~before[..., -1] & new.any(axis=-1)).any():
                raise ValueError("a text cannot go on after its padding; pad prompts on the left")
        self._hide, self._rows, self.length = hide if is_padded else None, len(ids), total
        return self._hide

    def read_source(self, encode: Callable[[Array], Array], ids: Array) -> tuple[Array, Array]:
        """A translator's memory, and its padding mask. They have a row for each source sentence.

        The source is encoded at the first call. After that, no token of the memory is new.
        """
        if self.source is not None:
            if not np.array_equal(ids, self.source.ids[self.source.sentence]):
                raise ValueError("this cache holds another source's keys; make a new nf.Cache()")
            return self.source.no_memory, self.source.hide
        memory = _in_pieces(encode, ids)
        self.source = SourceCache(ids.copy(), memory[:, :0].copy())
        return memory, self.source.hide

    def __deepcopy__(self, memo: dict[int, Any]) -> Cache:
        """A copy goes on by itself, with the same model."""
        memo |= {id(layer): layer for _, layer in [("", self._model), *self._unchecked]}
        twin = copy(self)
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def _check(self, model: Layer, rows: int) -> None:
        if self._model is None:
            survey = Survey(model)
            if "cache" in survey.obstacles:
                raise ValueError(f"this model cannot use a cache: {survey.obstacles['cache']}")
            self._unchecked = survey.layers[1:]
        if self._model not in (None, model):
            raise ValueError("this cache holds another model's keys; make a new nf.Cache()")
        if self._rows not in (0, rows):
            raise ValueError(f"the cache holds {self._rows} text(s), and the ids have {rows}")
        if self.length and self._unchecked:
            self._check_that_it_arrived(model)
        self._model = model

    def _check_that_it_arrived(self, model: Layer) -> None:
        """A layer that was never handed the cache would see the newest token alone."""
        users = {*self._kept, *self._states, *(self.source._kept if self.source else ())}
        used = "".join(f" {path}." for path, layer in self._unchecked if id(layer) in users)
        for path, layer in self._unchecked:
            if (
                layer.mixes == "positions"
                and not path.startswith(model.runs_once)
                and f" {path}." not in used
                and _takes_a_cache(type(layer).forward)
            ):
                raise ValueError(
                    f"{type(layer).__name__} at `{path}` takes `cache=`, but kept nothing in it. "
                    "Its parent must hand the cache on, and it must call `cache.extend`. If not, "
                    'take "cache" out of its `handles`.'
                )
        self._unchecked = []


class SourceCache(Cache):
    """Cross-attention's keys and values. The N rows of a beam search translate only B sentences.

    No query sees another. So a sentence's rows can ask together, as if they were one sequence,
    and its keys and values need no copy for each.
    """

    def __init__(self, ids: Array, no_memory: Array) -> None:
        super().__init__()
        self.ids, self.no_memory = ids, no_memory  # (B, S) and (B, 0, D)
        self.sentence = np.arange(len(ids))  # (N,): the one that each row translates
        self.beam = np.zeros(len(ids), int)  # (N,): how many rows before it have the same one

    @property
    def hide(self) -> Array:
        return (self.ids == PAD_ID)[:, None, None, :]

    def group(self, x: Array) -> Array:
        """(N, T, D) -> (B, W * T, D), where W is the most rows that a sentence has."""
        groups = np.zeros((len(self.ids), self.beam.max() + 1, *x.shape[1:]), x.dtype)
        groups[self.sentence, self.beam] = x
        return groups.reshape(len(groups), -1, x.shape[-1])

    def ungroup(self, x: Array) -> Array:
        """The reverse of `group`."""
        return x.reshape(len(x), self.beam.max() + 1, -1, x.shape[-1])[self.sentence, self.beam]

    def follow(self, rows: Array) -> None:
        remaining, self.sentence = np.unique(self.sentence[rows], return_inverse=True)
        order = np.argsort(self.sentence, kind="stable")
        in_order, self.beam = self.sentence[order], np.empty_like(order)
        self.beam[order] = np.arange(len(order)) - np.searchsorted(in_order, in_order)
        if (count := len(remaining)) < len(self.ids):
            # The last sentences take the places of those that ended, so that few keys must move.
            stay, places = remaining < count, np.ones(count, bool)
            places[remaining[stay]] = False
            new_place = np.concatenate([remaining[stay], np.flatnonzero(places)])
            self.sentence, remaining = new_place[self.sentence], remaining[np.argsort(new_place)]
            self.ids, self.no_memory = self.ids[remaining], self.no_memory[remaining]
            self.reorder(remaining)


def given(**options: Any) -> dict[str, Any]:
    """The options that are not None. A child that knows nothing of the cache then still works."""
    return {name: value for name, value in options.items() if value is not None}


def wanted(x: Array, cache: Cache | None) -> Array:
    """All positions of (B, T, D), or only the last if the cache asks for no more."""
    return x[:, -1:] if cache is not None and cache.last_only else x


@lru_cache
def _takes_a_cache(forward: Callable[..., Any]) -> bool:
    return "cache" in inspect.signature(forward).parameters


def _rows_of(kept: Array, rows: Array) -> Array:
    """`kept[rows]`. If most rows stay where they are, only the others are copied, in place."""
    (moved,) = np.nonzero(rows != np.arange(len(rows)))
    if len(rows) > len(kept) or 2 * len(moved) > len(rows):
        return kept.take(rows, axis=0)
    kept[moved] = kept[rows[moved]]
    return kept[: len(rows)]


def _with_room(kept: Array, length: int) -> Array:
    """Growing copies everything, so grow by several tokens. A beam search copies the room too."""
    spare = max(3, length // 8) if kept.shape[-2] else 0
    grown = np.zeros((*kept.shape[:-2], length + spare, kept.shape[-1]), kept.dtype)
    grown[..., : kept.shape[-2], :] = kept
    return grown


def _in_pieces(encode: Callable[[Array], Array], ids: Array) -> Array:
    """The (B, S, D) memory, found for a few sentences at a time, and without needless padding."""
    count, length = ids.shape
    memories = []
    for some in np.array_split(ids, min(count, 1 + count * length // _ENCODER_TOKENS)):
        used = np.flatnonzero((some != PAD_ID).any(axis=0)).max(initial=0) + 1
        memories.append(np.pad(encode(some[:, :used]), [(0, 0), (0, length - used), (0, 0)]))
    return np.concatenate(memories)
