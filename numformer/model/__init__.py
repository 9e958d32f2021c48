"""The layers put together: the Transformer that translates, and GPT, Llama and BERT."""

from numformer.model.adapters import add_lora, merge_lora
from numformer.model.bert import Classifier, MaskedModel
from numformer.model.config import TransformerConfig
from numformer.model.decoder import Decoder, DecoderLayer
from numformer.model.encoder import Encoder, EncoderLayer
from numformer.model.language_model import LanguageModel
from numformer.model.stack_config import BertConfig, LanguageModelConfig
from numformer.model.token_input import TokenInput
from numformer.model.transformer import Transformer

__all__ = [
    "BertConfig",
    "Classifier",
    "Decoder",
    "DecoderLayer",
    "Encoder",
    "EncoderLayer",
    "LanguageModel",
    "LanguageModelConfig",
    "MaskedModel",
    "TokenInput",
    "Transformer",
    "TransformerConfig",
    "add_lora",
    "merge_lora",
]
