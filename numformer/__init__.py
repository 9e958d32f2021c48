"""Transformers in pure NumPy, with every backward pass written by hand."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from numformer.cache import Cache
from numformer.core import Layer, Parameter
from numformer.freezing import freeze, unfreeze
from numformer.intervening import intervene
from numformer.layers import CrossEntropy, LayerNorm, Linear, MultiHeadAttention
from numformer.memory import forward_only
from numformer.model import Transformer, TransformerConfig
from numformer.optim import SGD, Adam
from numformer.recording import record
from numformer.swap import shared, swap_layers

if TYPE_CHECKING:
    from numformer.gradcheck import assert_gradients, check_function, check_gradients
    from numformer.tasks.generation.generator import TextGenerator
    from numformer.tasks.loading import load, load_pretrained, save
    from numformer.tasks.translation.translator import Translator
    from numformer.text.reading import read_pairs
    from numformer.training import Trainer

__version__ = "0.2.0"

__all__ = [
    "Layer",
    "Parameter",
    "Linear",
    "LayerNorm",
    "MultiHeadAttention",
    "CrossEntropy",
    "Transformer",
    "TransformerConfig",
    "SGD",
    "Adam",
    "Trainer",
    "Cache",
    "forward_only",
    "shared",
    "freeze",
    "unfreeze",
    "swap_layers",
    "record",
    "intervene",
    "check_gradients",
    "check_function",
    "assert_gradients",
    "load",
    "load_pretrained",
    "save",
    "Translator",
    "TextGenerator",
    "read_pairs",
]

_IMPORTED_WHEN_USED = {
    "assert_gradients": "gradcheck",
    "check_function": "gradcheck",
    "check_gradients": "gradcheck",
    "TextGenerator": "tasks.generation.generator",
    "load": "tasks.loading",
    "load_pretrained": "tasks.loading",
    "save": "tasks.loading",
    "Translator": "tasks.translation.translator",
    "read_pairs": "text.reading",
    "Trainer": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_WHEN_USED:
        raise AttributeError(f"module 'numformer' has no attribute {name!r}")
    return getattr(import_module(f"numformer.{_IMPORTED_WHEN_USED[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
