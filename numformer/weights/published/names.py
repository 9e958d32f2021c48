"""Where a published checkpoint keeps each of our weights, and in what layout.

Loading and exporting both read these tables.
"""

import re
from dataclasses import dataclass
from typing import Any

from numformer.core import Array

# In each list, the first beginning that fits our name is replaced. A # is the number of a block,
# or of an expert.
_GPT2 = [
    ("embedding", "transformer.wte"),
    ("positions", "transformer.wpe"),
    ("blocks.#.attention_norm", "transformer.h.#.ln_1"),
    ("blocks.#.attention.output", "transformer.h.#.attn.c_proj"),
    ("blocks.#.attention.(?:query|key|value)", "transformer.h.#.attn.c_attn"),
    ("blocks.#.feed_forward_norm", "transformer.h.#.ln_2"),
    ("blocks.#.feed_forward.expand", "transformer.h.#.mlp.c_fc"),
    ("blocks.#.feed_forward.contract", "transformer.h.#.mlp.c_proj"),
    ("norm", "transformer.ln_f"),
    ("output", "lm_head"),
]
_LLAMA = [
    ("embedding", "model.embed_tokens"),
    ("blocks.#.attention_norm", "model.layers.#.input_layernorm"),
    ("blocks.#.attention.query.projection", "model.layers.#.self_attn.q_proj"),
    ("blocks.#.attention.query.norm", "model.layers.#.self_attn.q_norm"),
    ("blocks.#.attention.key.projection", "model.layers.#.self_attn.k_proj"),
    ("blocks.#.attention.key.norm", "model.layers.#.self_attn.k_norm"),
    ("blocks.#.attention.value", "model.layers.#.self_attn.v_proj"),
    ("blocks.#.attention.output", "model.layers.#.self_attn.o_proj"),
    ("blocks.#.feed_forward_norm", "model.layers.#.post_attention_layernorm"),
    ("blocks.#.feed_forward.gate", "model.layers.#.mlp.gate_proj"),
    ("blocks.#.feed_forward.expand", "model.layers.#.mlp.up_proj"),
    ("blocks.#.feed_forward.contract", "model.layers.#.mlp.down_proj"),
    ("norm", "model.norm"),
    ("output", "lm_head"),
]
_MIXTRAL = [
    ("blocks.#.feed_forward.router", "model.layers.#.block_sparse_moe.gate"),
    ("blocks.#.feed_forward.experts.#.gate", "model.layers.#.block_sparse_moe.experts.#.w1"),
    ("blocks.#.feed_forward.experts.#.contract", "model.layers.#.block_sparse_moe.experts.#.w2"),
    ("blocks.#.feed_forward.experts.#.expand", "model.layers.#.block_sparse_moe.experts.#.w3"),
    *_LLAMA,
]
_BERT = [
    ("bert.embedding", "bert.embeddings.word_embeddings"),
    ("bert.segments", "bert.embeddings.token_type_embeddings"),
    ("bert.positions", "bert.embeddings.position_embeddings"),
    ("bert.norm", "bert.embeddings.LayerNorm"),
    ("bert.blocks.#.attention.output", "bert.encoder.layer.#.attention.output.dense"),
    ("bert.blocks.#.attention.", "bert.encoder.layer.#.attention.self."),
    ("bert.blocks.#.attention_norm", "bert.encoder.layer.#.attention.output.LayerNorm"),
    ("bert.blocks.#.feed_forward.expand", "bert.encoder.layer.#.intermediate.dense"),
    ("bert.blocks.#.feed_forward.contract", "bert.encoder.layer.#.output.dense"),
    ("bert.blocks.#.feed_forward_norm", "bert.encoder.layer.#.output.LayerNorm"),
    ("transform", "cls.predictions.transform.dense"),
    ("norm", "cls.predictions.transform.LayerNorm"),
    ("output", "cls.predictions.decoder"),
    ("pool", "bert.pooler.dense"),
    ("classes", "classifier"),
]


def _t5(expand: str) -> list[tuple[str, str]]:
    """They number a block's sublayers, and name the matrix `expand` by whether it has a gate."""
    heads = {"query": "q", "key": "k", "value": "v", "output": "o"}
    heads["attention.positions"] = "relative_attention_bias"
    heads = {f"heads.{ours}": theirs for ours, theirs in heads.items()}
    network = {"gate": "wi_0", "expand": expand, "contract": "wo"}
    names = [("source_embedding", "shared"), ("output", "lm_head")]
    for stack, number, sublayer, module, children in [
        ("encoder", 0, "self_attention", "SelfAttention", heads),
        ("encoder", 1, "feed_forward", "DenseReluDense", network),
        ("decoder", 0, "self_attention", "SelfAttention", heads),
        ("decoder", 1, "cross_attention", "EncDecAttention", heads),
        ("decoder", 2, "feed_forward", "DenseReluDense", network),
    ]:
        ours, theirs = f"{stack}.layers.#.{sublayer}", f"{stack}.block.#.layer.{number}"
        names += [(f"{ours}.sublayer.{a}", f"{theirs}.{module}.{b}") for a, b in children.items()]
        names.append((f"{ours}.norm", f"{theirs}.layer_norm"))
    return names + [(f"{s}.norm", f"{s}.final_layer_norm") for s in ("encoder", "decoder")]


_NAMES = {"gpt2": _GPT2, "llama": _LLAMA, "qwen2": _LLAMA, "qwen3": _LLAMA, "bert": _BERT}
_NAMES |= {"t5": _t5("wi"), "gated t5": _t5("wi_1")}
_NAMES |= {"mistral": _LLAMA, "ministral": _LLAMA, "mixtral": _MIXTRAL}
# Masks, angles, the numbers from 0 and a table that T5 never reads: older files hold them.
UNUSED = re.compile(
    r".*(\.attn\.(masked_)?bias|\.inv_freq|\.position_ids|\.token_type_ids)"
    r"|decoder\.block\.0\.layer\.1\.EncDecAttention\.relative_attention_bias\.weight"
)


@dataclass(frozen=True)
class Place:
    """Their name for one of our weights. `to_ours` and `to_theirs` work on gradients too."""

    name: str
    transposed: bool
    third: int | None  # GPT-2 keeps queries, keys and values side by side
    rotary_width: int | None  # they turn column i of a head with i + d / 2; we turn neighbours

    def to_ours(self, array: Array) -> Array:
        if self.third is not None:
            array = array.reshape(*array.shape[:-1], 3, -1)[..., self.third, :]
        if self.rotary_width:
            array = _interleaved(array, 2, self.rotary_width // 2)
        return array.T if self.transposed else array

    def to_theirs(self, array: Array) -> Array:
        """Thirds are still to be joined."""
        array = array.T if self.transposed else array
        return _interleaved(array, self.rotary_width // 2, 2) if self.rotary_width else array


def place_of(family: str, ours: str, config: Any) -> Place:
    table = _NAMES["gated t5" if config.activation == "gated_gelu" else family]
    for start, replacement in table:
        if found := re.match(start.replace(".", r"\.").replace("#", r"(\d+)"), ours):
            name = replacement.replace("#", "{}").format(*found.groups())
            name += re.sub("gain|table", "weight", ours[found.end() :])
            break
    else:
        raise ValueError(f"a {family} checkpoint has no place for {ours}")
    is_table = re.search(r"(embedding|segments|positions|^output)\.(weight|table)", ours)
    return Place(
        name,
        transposed=family != "gpt2" and not is_table,
        third=["query", "key", "value"].index(ours.split(".")[3]) if "c_attn" in name else None,
        rotary_width=config.width if re.search(r"\.(query|key)\.(projection|norm)", ours) else None,
    )


def plain(name: str) -> str:
    """Of a published tensor, without what differs from one file of a family to another."""
    name = re.sub(r"^(transformer|model|bert)\.", "", name)
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("Norm.beta", "Norm.bias")


def _interleaved(array: Array, count: int, length: int) -> Array:
    """Each head's rows are `count` runs of `length`. Take one from each run in turn."""
    return array.reshape(-1, count, length, *array.shape[1:]).swapaxes(1, 2).reshape(array.shape)
