"""The components of a Transformer, one to a file, each with its forward and backward pass."""

from numformer.layers.add_norm import PostNorm, PreNorm
from numformer.layers.attention import ScaledDotProductAttention
from numformer.layers.cross_entropy import CrossEntropy
from numformer.layers.dropout import Dropout
from numformer.layers.embedding import Embedding
from numformer.layers.feed_forward import FeedForward
from numformer.layers.identity import Identity
from numformer.layers.layer_norm import LayerNorm
from numformer.layers.linear import Linear
from numformer.layers.masks import look_ahead_mask, padding_mask
from numformer.layers.multi_head import CrossAttention, MultiHeadAttention, SelfAttention
from numformer.layers.output import OutputProjection
from numformer.layers.positions import LearnedPositions, SinusoidalPositions, sinusoidal_table
from numformer.layers.relu import ReLU
from numformer.layers.softmax import Softmax

__all__ = [
    "CrossAttention",
    "CrossEntropy",
    "Dropout",
    "Embedding",
    "FeedForward",
    "Identity",
    "LayerNorm",
    "LearnedPositions",
    "Linear",
    "MultiHeadAttention",
    "OutputProjection",
    "PostNorm",
    "PreNorm",
    "ReLU",
    "ScaledDotProductAttention",
    "SelfAttention",
    "SinusoidalPositions",
    "Softmax",
    "look_ahead_mask",
    "padding_mask",
    "sinusoidal_table",
]
