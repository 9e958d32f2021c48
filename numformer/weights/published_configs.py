"""From the config.json of a published GPT-2, Llama or BERT to our config.

Every setting is read, or known not to change the numbers, or refused, or named in a warning.
"""

import re
import warnings
from collections.abc import Callable
from typing import Any

from numformer.model import BertConfig, LanguageModelConfig
from numformer.support.errors import InputError, listed

_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "gelu_python": "gelu"}
_ACTIVATIONS |= dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], "tanh_gelu")
_MUST_BE_OFF = """add_cross_attention auto_map is_encoder_decoder pruned_heads quantization_config
    rope_interleaved scale_attn_by_inverse_layer_idx sliding_window"""
# About names, training, generating or speed.
_HARMLESS = re.compile(
    r"_.*|.*_token_id|architectures|(torch_)?dtype|transformers.*|initializer_range|use_cache|n_ctx"
    r"|summary_.*|task_specific_params|gradient_checkpointing|(id2label|label2id|num_labels)"
    r"|pretraining_tp|is_llama_config|reorder_and_upcast_attn|output_.*|return_dict|pooler_.*"
    r"|directionality|finetuning_task|chunk_size_feed_forward|tokenizer_class|n_special"
)


class _Settings:
    """Each is taken out as it is read, with the default that the transformers library gives it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.left = dict(settings)

    def take(self, name: str, default: Any = None) -> Any:
        value = self.left.pop(name, None)
        return default if value is None else value

    def choice(self, name: str, default: Any, allowed: Any) -> Any:
        if (value := self.take(name, default)) not in list(allowed):
            raise InputError(f"its setting {name}={value!r} is not implemented, only {[*allowed]}")
        return value


def _gpt2(s: _Settings) -> LanguageModelConfig:
    s.choice("scale_attn_weights", True, [True])
    return LanguageModelConfig(
        vocab_size=s.take("vocab_size", 50257),
        d_model=(d_model := s.take("n_embd", 768)),
        num_heads=s.take("n_head", 12),
        d_ff=s.take("n_inner", 4 * d_model),
        num_layers=s.take("n_layer", 12),
        max_length=s.take("n_positions", 1024),
        norm_eps=s.take("layer_norm_epsilon", 1e-5),
        activation=_activation(s, "activation_function", "gelu_new"),
        dropout=s.take("resid_pdrop", 0.1),
        embedding_dropout=s.take("embd_pdrop", 0.1),
        attention_dropout=s.take("attn_pdrop", 0.1),
        tie_embeddings=s.take("tie_word_embeddings", True),
    )


def _llama(s: _Settings) -> LanguageModelConfig:
    s.choice("hidden_act", "silu", ["silu", "swish"])
    s.choice("partial_rotary_factor", 1.0, [1.0])
    base = s.take("rope_theta", 10000.0)
    for name in ("rope_scaling", "rope_parameters"):  # the older name, and the newer
        given = s.take(name, {})
        base = given.get("rope_theta", base)
        if any(v not in ("default", 1) for key, v in given.items() if key != "rope_theta"):
            raise InputError(f"its setting {name}={given} is not implemented: it scales positions")
    return LanguageModelConfig(
        vocab_size=s.take("vocab_size", 32000),
        d_model=s.take("hidden_size", 4096),
        num_heads=s.take("num_attention_heads", 32),
        num_groups=s.take("num_key_value_heads"),
        head_width=s.take("head_dim"),
        d_ff=s.take("intermediate_size", 11008),
        num_layers=s.take("num_hidden_layers", 32),
        max_length=s.take("max_position_embeddings", 2048),
        positions="rotary",
        rotary_base=base,
        norm="rms",
        norm_eps=s.take("rms_norm_eps", 1e-6),
        activation="gated_silu",
        attention_bias=s.take("attention_bias", False),
        gated_bias=s.take("mlp_bias", False),
        dropout=0.0,
        embedding_dropout=0.0,
        attention_dropout=s.take("attention_dropout", 0.0),
        tie_embeddings=s.take("tie_word_embeddings", False),
    )


def _bert(s: _Settings) -> BertConfig:
    s.choice("position_embedding_type", "absolute", ["absolute"])
    s.choice("is_decoder", False, [False])
    s.choice("problem_type", "single_label_classification", ["single_label_classification"])
    return BertConfig(
        vocab_size=s.take("vocab_size", 30522),
        d_model=s.take("hidden_size", 768),
        num_heads=s.take("num_attention_heads", 12),
        d_ff=s.take("intermediate_size", 3072),
        num_layers=s.take("num_hidden_layers", 12),
        max_length=s.take("max_position_embeddings", 512),
        num_segments=s.take("type_vocab_size", 2),
        norm_eps=s.take("layer_norm_eps", 1e-12),
        activation=_activation(s, "hidden_act", "gelu"),
        dropout=(dropout := s.take("hidden_dropout_prob", 0.1)),
        embedding_dropout=dropout,
        attention_dropout=s.take("attention_probs_dropout_prob", 0.1),
        class_dropout=s.take("classifier_dropout", dropout),
        tie_embeddings=s.take("tie_word_embeddings", True),
    )


def _activation(s: _Settings, name: str, default: str) -> Any:
    return _ACTIVATIONS[s.choice(name, default, _ACTIVATIONS)]


_FAMILIES: dict[str, Callable[[_Settings], Any]] = {"gpt2": _gpt2, "llama": _llama, "bert": _bert}


def config_from(published: dict[str, Any]) -> Any:
    settings = _Settings(published)
    family = settings.choice("model_type", None, _FAMILIES)
    for name in _MUST_BE_OFF.split():
        if value := settings.take(name):
            raise InputError(f"its setting {name}={value!r} is not implemented")
    config = _FAMILIES[family](settings)
    if unknown := [n for n, v in settings.left.items() if v and not _HARMLESS.fullmatch(n)]:
        text = f"config.json has {listed(unknown, 9)}, unknown in a {family} model and not used"
        warnings.warn(text, stacklevel=2)
    return config
