"""A model with one stack, together with its tokenizer."""

import warnings
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from numformer.core import Array, named_layers
from numformer.support.errors import InputError
from numformer.swap import own_classes, replicate
from numformer.weights import model_file

MAX_ATTENTION_TOKENS = 128


@dataclass
class TextModel:
    """`base` is where the frozen weights of a model with adapters came from."""

    model: Any
    tokenizer: Any
    labels: list[str] | None = None
    base: str | None = None
    base_hash: str | None = None

    def attention(self, text: str) -> tuple[list[str], list[Array]]:
        """The tokens of `text`, and for each layer its (H, Q, K) attention weights."""
        ids = self._encode(text)
        if not text.strip() or not ids:
            raise InputError("the text is blank, so there is no attention to show")
        if len(ids) > (limit := min(MAX_ATTENTION_TOKENS, self.model.config.max_length)):
            raise InputError(f"the text has {len(ids):,} tokens, and the limit is {limit}")
        model = replicate(self.model, share_gradients=True).eval()
        model.forward(np.array([ids]))
        kept = [vars(layer).get("weights") for _, layer in named_layers(model)]
        maps: dict[int, Any] = {id(w): w for w in kept if getattr(w, "ndim", 0) == 4}
        if len(maps) < model.config.num_layers:
            raise ValueError(f"some of {own_classes(model)} left nothing in `self.weights`")
        return self.tokenizer.pieces(ids), [weights[0] for weights in maps.values()]

    def save(self, path: str | PathLike[str], *, float16: bool = False) -> None:
        """Write one file that `load` reads. Frozen weights that `base` has are left out."""
        base: Any = {"base": self.base, "base_hash": self.base_hash}
        contents = model_file.Saved(self.model, self.tokenizer, labels=self.labels, **base)
        model_file.write(Path(path), contents, float16=float16)

    def _encode(self, text: str) -> list[int]:
        if self.tokenizer is None:
            raise InputError("this model came without a tokenizer, so it reads ids and no text")
        if not isinstance(text, str):
            raise InputError(f"text is needed, not {text!r}")
        return list(self.tokenizer.encode(text))


def warn_of_long(what: str, length: int, kept: str) -> None:
    warnings.warn(f"{what} has {length:,} tokens, and the model sees only {kept}", stacklevel=3)
