"""Feeding a language model a text piece by piece: the plain way, and with the key/value cache."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np

from numformer.core import Array, named_layers
from numformer.decoding import cache
from numformer.layers import LearnedPositions, RotaryPositions
from numformer.model import LanguageModel
from numformer.model.stock import is_stock
from numformer.recording import is_recorded
from numformer.swap import in_eval_mode, replicate

_PIECE = 64  # tokens. Layers keep their activations, so a long text at once would fill the memory.


class Reader:
    """Has read some ids of B texts. Only a stock model can use the cache: see model/stock.py."""

    def __init__(self, model: LanguageModel, *, cached: bool = True) -> None:
        self.recorded = is_recorded(model)
        self.cached = cached and is_stock(model) and not self.recorded
        self.model = model if self.recorded else replicate(model, share_gradients=True).eval()
        self.pieces: list[Array] = []
        self.length = 0
        if self.cached:
            for _, layer in named_layers(self.model):
                if isinstance(
                    held := vars(layer).get("positions"), LearnedPositions | RotaryPositions
                ):
                    vars(layer)["positions"] = cache.Counting(held)
            for block in self.model.stack.layers:
                cache.add_caches(block.self_attention.sublayer, cache.Appending)

    def next_logits(self, ids: Array) -> Array:
        """Read (B, T) more ids, and return the logits of what follows the last, (B, V)."""
        if not self.cached:
            return self._plainly(ids)[:, -1]
        *_, x = self._vectors(ids)
        return self.model.output.forward(x[:, -1])

    def all_logits(self, ids: Array) -> Iterator[Array]:
        """Read (B, T) more ids, and give the logits that follow each, a few columns at a time."""
        if not self.cached:
            return iter([self._plainly(ids)])
        return map(self.model.output.forward, self._vectors(ids))

    def _plainly(self, ids: Array) -> Array:
        self.pieces.append(ids)
        self.length += ids.shape[1]
        with in_eval_mode(self.model) if self.recorded else nullcontext():
            return self.model.forward(np.hstack(self.pieces))[:, -ids.shape[1] :]

    def _vectors(self, ids: Array) -> Iterator[Array]:
        """The model's forward for the new ids alone. Its caches supply the earlier keys."""
        for start in range(0, ids.shape[1], _PIECE):
            piece = ids[:, start : start + _PIECE]
            queries = self.length + np.arange(piece.shape[1])
            self.length += piece.shape[1]
            hide_future = np.arange(self.length) > queries[:, None]  # (Q, K)
            x = self.model.positions.forward(self.model.embedding.forward(piece))
            yield self.model.stack.forward(x, hide=hide_future)
