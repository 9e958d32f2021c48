"""The encoder-decoder Transformer in pure NumPy, with every backward pass written by hand."""

from numformer.core import Layer, Parameter
from numformer.layers import CrossEntropy, LayerNorm, Linear, MultiHeadAttention
from numformer.model import Transformer, TransformerConfig
from numformer.surgery import swap_layers

__version__ = "0.1.0"

__all__ = [
    "CrossEntropy",
    "Layer",
    "LayerNorm",
    "Linear",
    "MultiHeadAttention",
    "Parameter",
    "Transformer",
    "TransformerConfig",
    "swap_layers",
]
