"""Running a model only for its answers."""

from collections.abc import Iterator
from typing import Any

from numformer.cache import Cache, given
from numformer.core import Array, Layer
from numformer.memory import forward_only
from numformer.mixing import Shortcut, Survey, mixes_of
from numformer.recording import is_recorded
from numformer.swap import in_eval_mode, shared

_PIECE = 128  # tokens. Each attention keeps its latest weights, and those grow with the square.


class Predictor:
    """A model's forward with dropout off. It runs on a twin, so the model is left as it was.

    A model that is recorded or intervened on runs itself, and in the plain way.
    """

    def __init__(self, model: Layer) -> None:
        self._original, self._twin = model, shared(model).eval()
        self._survey = Survey(self._twin)

    @property
    def is_recorded(self) -> bool:
        """Asked anew each time, since a chat may be older than the block that watches it."""
        return is_recorded(self._original)

    @property
    def model(self) -> Any:
        return self._original if self.is_recorded else self._twin

    def allows(self, shortcut: Shortcut) -> bool:
        return not self.is_recorded and self._survey.allows(shortcut)

    def forward(self, *inputs: Any, **options: Any) -> Array:
        if mixes_of(self.model) == "features":  # each token stands alone: no mask, and no cache
            options = {}
        with in_eval_mode(self.model) if self.is_recorded else forward_only():
            return self.model.forward(*inputs, **given(**options))

    def read(self, ids: Array, hide: Array | None, cache: Cache | None) -> Iterator[Array]:
        """A language model's logits for (B, T) ids. With a cache, they come in pieces."""
        size = ids.shape[1] if cache is None else _PIECE
        for piece in (slice(start, start + size) for start in range(0, ids.shape[1], size)):
            padding = None if hide is None else hide[:, piece]
            yield self.forward(ids[:, piece], hide=padding, cache=cache)
