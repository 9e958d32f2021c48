"""Where a published checkpoint keeps each of our weights, and in what layout."""

import re
from collections.abc import Callable
from typing import Any

from numformer.core import Array

# In each list, the first beginning that fits our name is replaced. A # is a block's number.
_GPT2 = [
    ("embedding", "wte"),
    ("positions", "wpe"),
    ("blocks.#.attention_norm", "h.#.ln_1"),
    ("blocks.#.attention.output", "h.#.attn.c_proj"),
    ("blocks.#.attention.(?:query|key|value)", "h.#.attn.c_attn"),
    ("blocks.#.feed_forward_norm", "h.#.ln_2"),
    ("blocks.#.feed_forward.expand", "h.#.mlp.c_fc"),
    ("blocks.#.feed_forward.contract", "h.#.mlp.c_proj"),
    ("norm", "ln_f"),
    ("output", "lm_head"),
]
_LLAMA = [
    ("embedding", "embed_tokens"),
    ("blocks.#.attention_norm", "layers.#.input_layernorm"),
    ("blocks.#.attention.query.projection", "layers.#.self_attn.q_proj"),
    ("blocks.#.attention.key.projection", "layers.#.self_attn.k_proj"),
    ("blocks.#.attention.value", "layers.#.self_attn.v_proj"),
    ("blocks.#.attention.output", "layers.#.self_attn.o_proj"),
    ("blocks.#.feed_forward_norm", "layers.#.post_attention_layernorm"),
    ("blocks.#.feed_forward.gate", "layers.#.mlp.gate_proj"),
    ("blocks.#.feed_forward.expand", "layers.#.mlp.up_proj"),
    ("blocks.#.feed_forward.contract", "layers.#.mlp.down_proj"),
    ("norm", "norm"),
    ("output", "lm_head"),
]
_BERT = [
    ("bert.embedding", "embeddings.word_embeddings"),
    ("bert.segments", "embeddings.token_type_embeddings"),
    ("bert.positions", "embeddings.position_embeddings"),
    ("bert.norm", "embeddings.LayerNorm"),
    ("bert.blocks.#.attention.output", "encoder.layer.#.attention.output.dense"),
    ("bert.blocks.#.attention.", "encoder.layer.#.attention.self."),
    ("bert.blocks.#.attention_norm", "encoder.layer.#.attention.output.LayerNorm"),
    ("bert.blocks.#.feed_forward.expand", "encoder.layer.#.intermediate.dense"),
    ("bert.blocks.#.feed_forward.contract", "encoder.layer.#.output.dense"),
    ("bert.blocks.#.feed_forward_norm", "encoder.layer.#.output.LayerNorm"),
    ("transform", "cls.predictions.transform.dense"),
    ("norm", "cls.predictions.transform.LayerNorm"),
    ("output", "cls.predictions.decoder"),
    ("pool", "pooler.dense"),
    ("classes", "classifier"),
]
_NAMES = {"gpt2": _GPT2, "llama": _LLAMA, "bert": _BERT}
# Masks, angles and the numbers from 0, which older files hold though they are no weights.
CONSTANTS = re.compile(r".*(\.attn\.(masked_)?bias|\.inv_freq|\.position_ids|\.token_type_ids)")


def plain(name: str) -> str:
    """Of a published tensor, without what differs from one file of a family to another."""
    name = re.sub(r"^(transformer|model|bert)\.", "", name)
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("Norm.beta", "Norm.bias")


def their_name(family: str, ours: str) -> str:
    for start, replacement in _NAMES[family]:
        if found := re.match(start.replace(".", r"\.").replace("#", r"(\d+)"), ours):
            number = "".join(found.groups())
            return replacement.replace("#", number) + ours[found.end() :].replace("gain", "weight")
    raise ValueError(f"a {family} checkpoint has no place for {ours}")


def our_layout(family: str, ours: str, config: Any) -> Callable[[Array], Array]:
    """What turns the published tensor, or its gradient, into the one that we call `ours`."""
    if family == "gpt2":  # its matrices lie as ours do, but queries, keys and values are in one
        for third, name in enumerate(("query", "key", "value")):
            if f".{name}." in ours:
                return lambda array: array.reshape(*array.shape[:-1], 3, -1)[..., third, :]
        return lambda array: array
    is_table = re.search(r"(embedding|segments|positions|^output)\.weight", ours)
    if ".projection." in ours:  # Llama turns column i of a head with i + d / 2; we turn neighbours
        return lambda array: (
            (array.reshape(-1, 2, config.width // 2, *array.shape[1:]).swapaxes(1, 2))
            .reshape(array.shape)
            .T
        )
    return lambda array: array if is_table else array.T
