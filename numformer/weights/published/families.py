"""Each family's settings, and what we call them. Loading and exporting both read these tables."""

from dataclasses import dataclass, field, replace
from typing import Any

from numformer.model import BertConfig, LanguageModelConfig, T5Config


@dataclass(frozen=True)
class Family:
    config: Any  # our class
    architectures: dict[str, str]  # their class, for each of our kinds
    # For each of their settings: our field, and the default that transformers gives the setting.
    # With a default of None, it follows from others.
    settings: dict[str, tuple[str, Any]]
    activations: dict[str, str]  # their names, and ours. Of several, the first is written.
    fixed: dict[str, Any] = field(default_factory=dict)  # our fields that they have no setting for
    only: dict[str, Any] = field(default_factory=dict)  # their settings of which we have one value
    harmless: str = ""  # their settings that change no number
    marks: tuple[int | None, int | None] = (None, None)  # the default start and end ids
    rotary_base: float = 10000.0  # the default


_PLAIN = {"gelu_new": "tanh_gelu", "gelu_fast": "tanh_gelu", "gelu_pytorch_tanh": "tanh_gelu"}
_PLAIN |= {"relu": "relu", "gelu": "gelu", "gelu_python": "gelu"}
_SILU = {"silu": "gated_silu", "swish": "gated_silu"}
_CAUSAL = {"is_causal": True}
_ROTARY = {"positions": "rotary", "norm": "rms", "dropout": 0.0, "embedding_dropout": 0.0}


def _like_llama(vocab: int, groups: int | None, d_ff: int, length: int) -> dict[str, Any]:
    return {
        "vocab_size": ("vocab_size", vocab),
        "hidden_size": ("d_model", 4096),
        "num_attention_heads": ("num_heads", 32),
        "num_key_value_heads": ("num_groups", groups),
        "head_dim": ("head_width", None),
        "intermediate_size": ("d_ff", d_ff),
        "num_hidden_layers": ("num_layers", 32),
        "max_position_embeddings": ("max_length", length),
        "rms_norm_eps": ("norm_eps", 1e-6),
        "hidden_act": ("activation", "silu"),
        "attention_dropout": ("attention_dropout", 0.0),
        "tie_word_embeddings": ("tie_embeddings", False),
    }


_QWEN = _like_llama(151936, 32, 22016, 32768)
_MISTRAL = _like_llama(32000, 8, 14336, 131072) | {"sliding_window": ("window", 4096)}
_NO_WINDOW = {"use_sliding_window": False, "use_mrope": False} | _CAUSAL
FAMILIES = {
    "gpt2": Family(
        LanguageModelConfig,
        {"language model": "GPT2LMHeadModel"},
        {
            "vocab_size": ("vocab_size", 50257),
            "n_embd": ("d_model", 768),
            "n_head": ("num_heads", 12),
            "n_inner": ("d_ff", None),
            "n_layer": ("num_layers", 12),
            "n_positions": ("max_length", 1024),
            "layer_norm_epsilon": ("norm_eps", 1e-5),
            "activation_function": ("activation", "gelu_new"),
            "resid_pdrop": ("dropout", 0.1),
            "embd_pdrop": ("embedding_dropout", 0.1),
            "attn_pdrop": ("attention_dropout", 0.1),
            "tie_word_embeddings": ("tie_embeddings", True),
        },
        _PLAIN,
        only={"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False} | _CAUSAL,
        harmless="is_decoder n_ctx n_special predict_special_tokens reorder_and_upcast_attn "
        "summary_.*",
        marks=(50256, 50256),
    ),
    "llama": Family(
        LanguageModelConfig,
        {"language model": "LlamaForCausalLM"},
        _like_llama(32000, None, 11008, 2048)
        | {"attention_bias": ("attention_bias", False), "mlp_bias": ("gated_bias", False)},
        _SILU,
        fixed=_ROTARY,
        only={"sliding_window": None, "rope_interleaved": False} | _CAUSAL,
        harmless="is_decoder pretraining_tp is_llama_config max_sequence_length",
        marks=(1, 2),
    ),
    "qwen2": Family(
        LanguageModelConfig,
        {"language model": "Qwen2ForCausalLM"},
        _QWEN,
        _SILU,
        fixed=_ROTARY | {"attention_bias": True, "attention_output_bias": False},
        only=_NO_WINDOW | {"attention_bias": True},
        harmless="is_decoder sliding_window max_window_layers",
    ),
    "qwen3": Family(
        LanguageModelConfig,
        {"language model": "Qwen3ForCausalLM"},
        _QWEN | {"head_dim": ("head_width", 128), "attention_bias": ("attention_bias", False)},
        _SILU,
        fixed=_ROTARY | {"query_key_norm": True},
        only=_NO_WINDOW,
        harmless="is_decoder sliding_window max_window_layers",
    ),
    "mistral": Family(
        LanguageModelConfig,
        {"language model": "MistralForCausalLM"},
        _MISTRAL,
        _SILU,
        fixed=_ROTARY | {"attention_bias": False},
        only={"attention_bias": False, "mlp_bias": False} | _CAUSAL,
        harmless="is_decoder pretraining_tp",
        marks=(1, 2),
    ),
    "mixtral": Family(
        LanguageModelConfig,
        {"language model": "MixtralForCausalLM"},
        _MISTRAL
        | {
            "sliding_window": ("window", None),
            "rms_norm_eps": ("norm_eps", 1e-5),
            "num_local_experts": ("num_experts", 8),
            "num_experts_per_tok": ("top_k", 2),
            "router_aux_loss_coef": ("balance", 0.001),
        },
        _SILU,
        fixed=_ROTARY | {"attention_bias": False, "renormalize": True, "pool_balance": True},
        only={"attention_bias": False, "router_jitter_noise": 0.0} | _CAUSAL,
        harmless="is_decoder pretraining_tp output_router_logits",
        marks=(1, 2),
        rotary_base=1e6,
    ),
    "bert": Family(
        BertConfig,
        {"masked model": "BertForMaskedLM", "classifier": "BertForSequenceClassification"},
        {
            "vocab_size": ("vocab_size", 30522),
            "hidden_size": ("d_model", 768),
            "num_attention_heads": ("num_heads", 12),
            "intermediate_size": ("d_ff", 3072),
            "num_hidden_layers": ("num_layers", 12),
            "max_position_embeddings": ("max_length", 512),
            "type_vocab_size": ("num_segments", 2),
            "layer_norm_eps": ("norm_eps", 1e-12),
            "hidden_act": ("activation", "gelu"),
            "hidden_dropout_prob": ("dropout", 0.1),
            "attention_probs_dropout_prob": ("attention_dropout", 0.1),
            "classifier_dropout": ("class_dropout", None),
            "tie_word_embeddings": ("tie_embeddings", True),
        },
        _PLAIN,
        only={"position_embedding_type": "absolute", "is_decoder": False},
        harmless="pooler_.* directionality embedding_size",
    ),
    "t5": Family(
        T5Config,
        {"T5": "T5ForConditionalGeneration"},
        {
            "vocab_size": ("vocab_size", 32128),
            "d_model": ("d_model", 512),
            "num_heads": ("num_heads", 8),
            "d_kv": ("head_width", 64),
            "d_ff": ("d_ff", 2048),
            "num_layers": ("num_encoder_layers", 6),
            "num_decoder_layers": ("num_decoder_layers", None),
            "relative_attention_num_buckets": ("num_buckets", 32),
            "relative_attention_max_distance": ("max_distance", 128),
            "n_positions": ("max_length", 512),
            "layer_norm_epsilon": ("norm_eps", 1e-6),
            "feed_forward_proj": ("activation", "relu"),
            "dropout_rate": ("dropout", 0.1),
            "tie_word_embeddings": ("tie_embeddings", True),
            "scale_decoder_outputs": ("scale_output", None),
        },
        {"relu": "relu", "gated-gelu": "gated_gelu", "gated-gelu_new": "gated_gelu"},
        only={"is_encoder_decoder": True, "is_decoder": False, "pad_token_id": 0},
        harmless="initializer_factor classifier_dropout",
        marks=(0, 1),
    ),
}
# Mistral with `layer_types`, which say in which layers the window is.
FAMILIES["ministral"] = replace(
    FAMILIES["mistral"], architectures={"language model": "MinistralForCausalLM"}
)
LAYER_TYPES = {"full_attention": "full", "sliding_attention": "window"}
# In every family, unless it says otherwise.
ONLY = {"add_cross_attention": False, "is_encoder_decoder": False}
ONLY_EMPTY = ("auto_map", "pruned_heads", "quantization_config", "tie_encoder_decoder")
HARMLESS = """
    _.* architectures (torch_)?dtype transformers_version transformers.js_config unsloth_.*
    .*_token_ids? tokenizer_class id2label label2id num_labels problem_type task_specific_params
    finetuning_task sbert_ce_default_activation_function sentence_transformers
    initializer_range gradient_checkpointing use_cache chunk_size_feed_forward torchscript
    output_(attentions|hidden_states|past|scores) return_dict(_in_generate)? use_bfloat16
    tf_legacy_loss cross_attention_hidden_size attn_implementation name_or_path
    prefix (max|min)_(length|new_tokens) do_sample early_stopping num_(beams|beam_groups)
    num_return_sequences
    temperature top_k top_p typical_p (diversity|length|repetition|exponential_decay_length)_penalty
    (encoder_)?no_repeat_ngram_size bad_words_ids (begin_)?suppress_tokens remove_invalid_values
"""  # names, training and speed; and the lines from `prefix` on are for generating
# Llama 3's entries of `rope_parameters`, and our fields.
SCALED_ROTARY = {
    "factor": "rotary_factor",
    "original_max_position_embeddings": "rotary_length",
    "low_freq_factor": "rotary_low",
    "high_freq_factor": "rotary_high",
}
