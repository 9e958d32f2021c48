"""Every choice that fixes the shape of a model with one stack: GPT-2, Llama, Mixtral or BERT."""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal, get_args, get_origin, get_type_hints

from numformer.support.checks import check_experts, check_fractions, check_groups, check_sizes

LAYER_TYPES = ("full", "window", "delta")


@dataclass(frozen=True, kw_only=True)
class LanguageModelConfig:
    """The defaults are GPT-2's.

    Llama has positions="rotary", norm="rms", activation="gated_silu", no biases, and groups.
    Llama 3 adds a rotary_factor, Qwen2 three of attention's four biases, and Qwen3 query_key_norm.
    Mistral adds a window, and Mixtral num_experts.
    The source, in `numformer/model/text_config.py`, has the choices for each field.
    """

    vocab_size: int
    d_model: int = 768
    num_heads: int = 12
    num_groups: int | None = None  # heads of keys and values; None means one for each head
    head_width: int | None = None  # None means d_model / num_heads
    d_ff: int = 3072
    num_layers: int = 12
    max_length: int = 1024
    positions: Literal["learned", "rotary"] = "learned"
    rotary_base: float = 10000.0
    rotary_factor: float = 1.0  # this and the next three are those of ScaledRotaryPositions
    rotary_length: int = 8192
    rotary_low: float = 1.0
    rotary_high: float = 4.0
    query_key_norm: bool = False  # an RMSNorm on each head's queries and keys, before they turn
    norm: Literal["layer", "rms"] = "layer"
    norm_eps: float = 1e-5
    activation: Literal["relu", "gelu", "tanh_gelu", "gated_silu"] = "tanh_gelu"
    attention_bias: bool = True
    attention_output_bias: bool = True  # False leaves out that of the output projection alone
    gated_bias: bool = False  # in a gated feed-forward network; the others always have biases
    dropout: float = 0.1  # on residual branches
    embedding_dropout: float = 0.1
    attention_dropout: float = 0.1  # on attention weights
    tie_embeddings: bool = True
    window: int | None = None  # a token sees this many tokens, itself included
    # Such as "delta,delta,full": each layer's attention, from LAYER_TYPES, repeated to the last
    # layer. None means "window" if there is a window, and "full" if not.
    layer_types: str | None = None
    num_experts: int | None = None  # this and the next three are those of MixtureOfExperts
    top_k: int = 2
    balance: float = 0.01
    renormalize: bool | None = None
    pool_balance: bool = False  # one balancing loss for all layers together, as in transformers
    lora_rank: int | None = None  # if set, the weights are frozen, and adapters learn

    def __post_init__(self) -> None:
        check_groups(self.d_model, self.num_heads, self.groups, self.head_width)
        sizes = ("vocab_size", "d_ff", "num_layers", "max_length", "rotary_length", "lora_rank")
        check_sizes(**{name: size for name in sizes if (size := getattr(self, name)) is not None})
        check_fractions(**{name: rate for name, rate in vars(self).items() if "dropout" in name})
        for name, kind in get_type_hints(type(self)).items():
            if get_origin(kind) is Literal and getattr(self, name) not in get_args(kind):
                raise ValueError(f"{name} must be in {get_args(kind)}, not {getattr(self, name)!r}")
        if not (self.norm_eps > 0 and self.rotary_base > 0):
            raise ValueError("norm_eps and rotary_base must be above 0")
        if not (self.rotary_factor > 0 and self.rotary_high > self.rotary_low):
            raise ValueError("rotary_factor must be above 0, and rotary_high above rotary_low")
        if self.positions != "rotary" and (self.query_key_norm or self.rotary_factor != 1):
            raise ValueError("query_key_norm and rotary_factor need positions='rotary'")
        if self.positions == "rotary" and self.width % 2:
            raise ValueError(f"rotary positions need heads of an even width, not {self.width}")
        if self.num_experts is not None:
            check_experts(self.num_experts, self.top_k, self.balance, self.renormalize)
        if self.pool_balance not in (True, False):
            raise ValueError(f"pool_balance must be True or False, not {self.pool_balance!r}")
        self._check_layer_types()

    def _check_layer_types(self) -> None:
        types = self._pattern
        if not set(types) <= set(LAYER_TYPES):
            raise ValueError(
                f"layer_types must be names from {LAYER_TYPES} with commas between them, such as "
                f"'delta,full', not {self.layer_types!r}"
            )
        if len(types) > self.num_layers:
            raise ValueError(
                f"layer_types names {len(types)} layers, but num_layers={self.num_layers}"
            )
        if self.window is not None:
            check_sizes(window=self.window)
        if "window" in types and self.window is None:
            raise ValueError("layer_types has a window layer, so give its size, such as window=32")
        if "window" not in types and self.window is not None:
            raise ValueError(f"window={self.window}, but layer_types has no window layer")

    @property
    def _pattern(self) -> list[str]:
        usual = "full" if self.window is None else "window"
        given = usual if self.layer_types is None else self.layer_types
        return [name.strip() for name in str(given).split(",")]

    @property
    def type_of_each_layer(self) -> list[str]:
        return list(islice(cycle(self._pattern), self.num_layers))

    @property
    def groups(self) -> int:
        return self.num_heads if self.num_groups is None else self.num_groups

    @property
    def width(self) -> int:
        return self.head_width or self.d_model // self.num_heads

    @property
    def num_matrix_weights(self) -> int:
        """Nearly all of the model's weights, worked out without building it."""
        attention = 2 * (self.num_heads + self.groups) * self.width
        feed_forward = (3 if self.activation == "gated_silu" else 2) * self.d_ff
        networks = self.num_experts or 1
        feed_forward = networks * feed_forward + (self.num_experts or 0)  # with the router
        rows = self.vocab_size * (1 if self.tie_embeddings else 2)
        rows += self.max_length if self.positions == "learned" else 0
        adapters = (self.lora_rank or 0) * (
            attention + feed_forward + (4 + 3 * networks) * self.d_model
        )
        layer = self.d_model * (attention + feed_forward) + adapters
        ungrouped = 2 * (self.num_heads - self.groups) * self.width  # in each delta layer
        rows += self._pattern.count("delta") * self.num_layers // len(self._pattern) * ungrouped
        return self.num_layers * layer + rows * self.d_model


@dataclass(frozen=True, kw_only=True)
class BertConfig(LanguageModelConfig):
    """The defaults are those of BERT's base model."""

    max_length: int = 512
    norm_eps: float = 1e-12
    activation: Literal["relu", "gelu", "tanh_gelu"] = "gelu"
    num_segments: int = 2  # a pair of sentences has two
    num_classes: int = 2  # of a Classifier
    class_dropout: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sizes(num_segments=self.num_segments, num_classes=self.num_classes)
        if self.window or self.layer_types or self.num_experts:
            raise ValueError("window, layer_types and num_experts are only for a language model")
