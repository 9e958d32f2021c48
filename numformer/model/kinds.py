"""The models that a config alone can build, by the names that files know them by."""

from typing import Any

import numpy as np

from numformer.core import Array, Layer, named_weights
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
    model = KINDS[kind][0](config, _Zeros(np.random.PCG64(0)))
    for _, weight in named_weights(model):
        weight.value = np.zeros(weight.value.shape, weight.value.dtype)
    return model


class _Zeros(np.random.Generator):
    """Spares the seconds that drawing a large model's weights would take. Dropout still works."""

    def uniform(self, low: Any, high: Any, size: Any) -> Array:  # type: ignore[override]
        return np.zeros(size, np.float32)

    def standard_normal(self, size: Any, dtype: Any) -> Array:  # type: ignore[override]
        return np.zeros(size, dtype)
