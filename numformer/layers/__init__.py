"""The components of a Transformer, one to a file, each with its forward and backward pass."""

from numformer.layers.add_norm import PostNorm, PreNorm
from numformer.layers.attention import ScaledDotProductAttention
from numformer.layers.blockwise import BlockwiseAttention
from numformer.layers.by_length import AttentionByLength
from numformer.layers.clipped_policy import ClippedPolicyLoss, group_advantages
from numformer.layers.cross_entropy import CrossEntropy
from numformer.layers.delta_attention import DeltaAttention
from numformer.layers.delta_loop import DeltaRuleLoop
from numformer.layers.delta_rule import DeltaRule
from numformer.layers.distillation import DistillationLoss
from numformer.layers.dpo import DPOLoss
from numformer.layers.dropout import Dropout
from numformer.layers.embedding import Embedding
from numformer.layers.experts import MixtureOfExperts
from numformer.layers.feed_forward import FeedForward
from numformer.layers.gated_feed_forward import GatedFeedForward
from numformer.layers.geglu import GEGLU
from numformer.layers.gelu import GELU, TanhGELU
from numformer.layers.gelu_feed_forward import GELUFeedForward
from numformer.layers.grouped_query import GroupedQueryAttention
from numformer.layers.identity import Identity
from numformer.layers.layer_norm import LayerNorm
from numformer.layers.linear import Linear
from numformer.layers.log_probability import AnswerLogProbability, TokenLogProbability
from numformer.layers.lora import LoRA
from numformer.layers.masks import look_ahead_mask, padding_mask
from numformer.layers.multi_head import (
    CrossAttention,
    MultiHeadAttention,
    SelfAttention,
    merge_heads,
    split_heads,
)
from numformer.layers.output import OutputProjection
from numformer.layers.positions import LearnedPositions, SinusoidalPositions, sinusoidal_table
from numformer.layers.recomputed import Recomputed
from numformer.layers.relative_bias import BiasedAttention, RelativePositionBias, bucket_of
from numformer.layers.relu import ReLU
from numformer.layers.rms_norm import RMSNorm
from numformer.layers.rotary import RotaryPositions, ScaledRotaryPositions
from numformer.layers.silu import SiLU
from numformer.layers.sliding_window import SlidingWindowAttention
from numformer.layers.softmax import Softmax
from numformer.layers.tanh import Tanh

__all__ = [
    "Linear",
    "OutputProjection",
    "ReLU",
    "FeedForward",
    "Identity",
    "Softmax",
    "CrossEntropy",
    "Embedding",
    "SinusoidalPositions",
    "LearnedPositions",
    "sinusoidal_table",
    "Dropout",
    "LayerNorm",
    "PostNorm",
    "PreNorm",
    "ScaledDotProductAttention",
    "padding_mask",
    "look_ahead_mask",
    "MultiHeadAttention",
    "SelfAttention",
    "CrossAttention",
    "split_heads",
    "merge_heads",
    "GELU",
    "TanhGELU",
    "GELUFeedForward",
    "SiLU",
    "GatedFeedForward",
    "RMSNorm",
    "RotaryPositions",
    "ScaledRotaryPositions",
    "GroupedQueryAttention",
    "Tanh",
    "RelativePositionBias",
    "bucket_of",
    "BiasedAttention",
    "GEGLU",
    "LoRA",
    "TokenLogProbability",
    "AnswerLogProbability",
    "DistillationLoss",
    "DPOLoss",
    "ClippedPolicyLoss",
    "group_advantages",
    "BlockwiseAttention",
    "AttentionByLength",
    "Recomputed",
    "MixtureOfExperts",
    "SlidingWindowAttention",
    "DeltaRuleLoop",
    "DeltaRule",
    "DeltaAttention",
]
