"""The encoder-decoder Transformer in pure NumPy, with every backward pass written by hand."""

from numformer.core import Layer, Parameter
from numformer.layers import CrossEntropy, LayerNorm, Linear, MultiHeadAttention
from numformer.model import Transformer, TransformerConfig
from numformer.optim import SGD, Adam
from numformer.surgery import swap_layers
from numformer.training import Trainer

__version__ = "0.1.0"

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
    "swap_layers",
]
