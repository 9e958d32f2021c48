"""The encoder-decoder Transformer in pure NumPy, with every backward pass written by hand."""

from numformer.core import Layer, Parameter
from numformer.gradcheck import assert_gradients, check_function, check_gradients
from numformer.layers import CrossEntropy, LayerNorm, Linear, MultiHeadAttention
from numformer.model import Transformer, TransformerConfig
from numformer.optim import SGD, Adam
from numformer.recording import record
from numformer.support import apple as _apple
from numformer.swap import swap_layers
from numformer.tasks.loading import load, load_pretrained, save
from numformer.tasks.translation.translator import Translator
from numformer.text.reading import read_pairs
from numformer.training import Trainer

__version__ = "0.1.0"
_apple.silence_false_matmul_warnings()

__all__ = [
    "SGD",
    "Adam",
    "CrossEntropy",
    "Layer",
    "LayerNorm",
    "Linear",
    "MultiHeadAttention",
    "Parameter",
    "Trainer",
    "Transformer",
    "TransformerConfig",
    "Translator",
    "assert_gradients",
    "check_function",
    "check_gradients",
    "load",
    "load_pretrained",
    "read_pairs",
    "record",
    "save",
    "swap_layers",
]
