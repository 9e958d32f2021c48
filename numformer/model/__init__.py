"""The layers put together: encoder, decoder and the whole Transformer."""

from numformer.model.config import TransformerConfig
from numformer.model.decoder import Decoder, DecoderLayer
from numformer.model.encoder import Encoder, EncoderLayer
from numformer.model.token_input import TokenInput
from numformer.model.transformer import Transformer

__all__ = [
    "Decoder",
    "DecoderLayer",
    "Encoder",
    "EncoderLayer",
    "TokenInput",
    "Transformer",
    "TransformerConfig",
]
