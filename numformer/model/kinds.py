"""The models that a config alone can build, by the names that files know them by."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from numformer.core import Array, Layer
from numformer.model.bert import Classifier, MaskedModel
from numformer.model.config import TransformerConfig
from numformer.model.language_model import LanguageModel
from numformer.model.stack_config import BertConfig, LanguageModelConfig
from numformer.model.transformer import Transformer

KINDS: dict[str, tuple[Any, Any]] = {
    "translator": (Transformer, TransformerConfig),
    "language model": (LanguageModel, LanguageModelConfig),
    "masked model": (MaskedModel, BertConfig),
    "classifier": (Classifier, BertConfig),
}


def kind_of(model: Layer) -> str | None:
    return next((kind for kind, (cls, _) in KINDS.items() if isinstance(model, cls)), None)


def blank(kind: str, config: Any) -> Any:
    """A model for weights to be loaded into. They are zeros, which take no memory until then."""
    return KINDS[kind][0](config, _NoDraws(np.random.PCG64(0)))


class _NoDraws(np.random.Generator):
    """Spares the time and memory of drawing a large model's weights. Dropout still works."""

    def uniform(self, low: Any, high: Any, size: Any) -> Any:  # type: ignore[override]
        return _Undrawn(size)

    def standard_normal(self, size: Any, dtype: Any) -> Any:  # type: ignore[override]
        return _Undrawn(size)


@dataclass
class _Undrawn:
    """Stays as it is when a layer scales it, and becomes untouched zeros in a Parameter."""

    shape: tuple[int, ...]

    def astype(self, dtype: Any) -> "_Undrawn":
        return self

    def __mul__(self, scale: float) -> "_Undrawn":
        return self

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.zeros(self.shape, np.float32)
