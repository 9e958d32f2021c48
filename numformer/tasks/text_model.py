"""A model that reads one text, together with its tokenizer."""

import sys
from dataclasses import KW_ONLY, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from numformer.core import Array, Layer, named_layers
from numformer.decoding.predictor import Predictor
from numformer.layers import DeltaAttention
from numformer.layers.by_length import own_weights
from numformer.mixing import own_classes
from numformer.recording import record
from numformer.support.checks import check_sizes
from numformer.support.errors import InputError
from numformer.swap import in_eval_mode
from numformer.text import Tokenizer
from numformer.text.tokenizer import composed
from numformer.weights import model_file, opening

MAX_ATTENTION_TOKENS = 128


@dataclass
class TextModel:
    """A model that reads one text, with its tokenizer."""

    model: Any
    tokenizer: Any
    _: KW_ONLY
    context: int | None = None
    labels: list[str] | None = None
    base: str | None = None  # where the frozen weights of a model with adapters came from
    base_hash: str | None = None
    is_tuned: bool = False  # on a text that its tokenizer was not made for

    _kind: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Layer):
            raise ValueError(f"the model must be a Layer, such as loaded.model, not {self.model!r}")
        check_sizes(context=1 if self.context is None else self.context)

    @property
    def _limit(self) -> int:
        """The most tokens that the model is given at once."""
        own = getattr(getattr(self.model, "config", None), "max_length", sys.maxsize)
        return min(own, self.context or own)

    def attention(self, text: str) -> tuple[list[str], list[Any]]:
        """The tokens of `text`, and each layer's (H, Q, K) weights. A delta layer has None."""
        ids = self._encode(text)
        if not text.strip() or not ids:
            raise InputError("the text is blank, so there is no attention to show")
        if len(ids) > (limit := min(MAX_ATTENTION_TOKENS, self._limit)):
            raise InputError(f"the text has {len(ids):,} tokens, and the limit is {limit}")
        model = Predictor(self.model).model
        with in_eval_mode(model), record(model):  # so that a Recomputed layer keeps its weights
            model.forward(np.array([ids]))
        maps: dict[int, Array | None] = {}
        for _, layer in named_layers(model):
            if isinstance(layer, DeltaAttention):
                maps[id(layer)] = None
            elif getattr(weights := own_weights(layer), "ndim", 0) == 4:
                maps[id(weights)] = weights[0]
        if len(maps) < getattr(getattr(model, "config", None), "num_layers", 1):
            raise ValueError(f"some of {own_classes(model)} left nothing in `self.weights`")
        return self.tokenizer.pieces(ids), list(maps.values())

    def save(self, path: str | PathLike[str], *, float16: bool = False) -> None:
        """Write one file that `load` reads. Only a published base's frozen weights are left out."""
        contents = model_file.Saved(**{f.name: vars(self)[f.name] for f in fields(self)})
        contents.task = self._kind
        contents.base = self.base if self.base and opening.is_published(self.base) else None
        model_file.write(Path(path), contents, float16=float16)

    def _encode(self, text: str) -> list[int]:
        if self.tokenizer is None:
            raise InputError("this model came without a tokenizer, so it reads ids and no text")
        if not isinstance(text, str):
            raise InputError(f"text is needed, not {text!r}")
        if isinstance(self.tokenizer, Tokenizer):
            text = composed(text)
        return list(self.tokenizer.encode(text))
