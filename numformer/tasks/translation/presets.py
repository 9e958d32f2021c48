"""Presets: a translator's shape and vocabulary, and the recipe that trains it."""

import math
from dataclasses import dataclass, fields
from typing import Any

from numformer.model import Transformer, TransformerConfig
from numformer.support.errors import InputError
from numformer.training.batching import Pairs
from numformer.training.recipe import Recipe
from numformer.weights.model_file import check_size

_MODEL_SETTINGS = [f.name for f in fields(TransformerConfig) if "vocab" not in f.name]


@dataclass(frozen=True, kw_only=True)
class Preset(Recipe):
    CONFIG = TransformerConfig

    merges: int  # of the tokenizer
    embedding_start: float = 1.0  # the length of an untrained token's vector

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.merges < 0:
            raise ValueError(f"merges must be 0 or more, not {self.merges}")
        if not 0 < self.embedding_start < math.inf:
            raise ValueError(f"embedding_start must be above 0, not {self.embedding_start}")
        self.config(vocab_size=1)

    def config(self, vocab_size: int) -> TransformerConfig:
        return TransformerConfig(
            source_vocab_size=vocab_size, target_vocab_size=vocab_size, **self.model
        )

    def untrained_model(self, vocab_size: int, seed: int) -> Transformer:
        config = self.config(vocab_size)
        check_size(config)
        model = Transformer(config, rng=seed)
        # A rare token is seldom updated, so what it is given at random stays with it as noise.
        inputs = model.source_input.embedding, model.target_input.embedding
        for table in {*(layer.weight for layer in inputs), model.output.weight}:
            table.value *= self.embedding_start
        return model

    def settings(self) -> dict[str, Any]:
        config = self.config(vocab_size=1)
        return {name: getattr(config, name) for name in _MODEL_SETTINGS} | super().settings()


def _pre_norm(d_model: int, d_ff: int, layers: tuple[int, int], dropout: float) -> dict[str, Any]:
    return {
        "d_model": d_model,
        "num_heads": 4,
        "d_ff": d_ff,
        "num_encoder_layers": layers[0],
        "num_decoder_layers": layers[1],
        "dropout": dropout,
        "norm": "pre",
        "tie_embeddings": True,
    }


DEFAULT_PRESET = "laptop"
PRESETS = {
    # Learns the generated grammar in seconds.
    "toy": Preset(
        model=_pre_norm(64, 128, layers=(2, 2), dropout=0.0),
        merges=500,
        batch_tokens=768,
        default_epochs=6,
        warmup_steps=40,
    ),
    # For sums, dates and the like, which follow a rule, and where every character counts.
    "puzzle": Preset(
        model=_pre_norm(64, 256, layers=(2, 2), dropout=0.0),
        merges=0,
        batch_tokens=1024,
        default_epochs=100,
        weight_decay=0.1,
    ),
    # The most that ten minutes can learn from a few ten thousand pairs.
    "laptop": Preset(
        model=_pre_norm(128, 256, layers=(3, 2), dropout=0.1),
        merges=3700,
        batch_tokens=2048,
        default_epochs=14,
        weight_decay=0.25,
        decay_vectors=False,
        newton_schulz_steps=3,
        embedding_start=0.3,
    ),
    # For an hour or two. The packaged model is this one.
    "small": Preset(
        model=_pre_norm(128, 384, layers=(4, 3), dropout=0.15) | {"attention_dropout": 0.1},
        merges=5000,
        batch_tokens=3072,
        default_epochs=60,
        weight_decay=0.3,
        decay_vectors=False,
        newton_schulz_steps=3,
        embedding_start=0.3,
    ),
    # The paper's base model and schedule. Only the vocabulary and the batches are smaller.
    "base": Preset(
        model={"tie_embeddings": True},
        merges=10000,
        batch_tokens=2048,
        default_epochs=40,
        optimizer="adam",
        schedule="paper",
        warmup_steps=4000,
    ),
}


def is_puzzle(pairs: Pairs) -> bool:
    """Are the targets mostly digits, or each one run of ASCII, as a reversed string is?"""
    text = "".join(target for _, target in pairs[:: len(pairs) // 1000 + 1])
    digits = sum(map(str.isdigit, text)) > sum(map(str.isalpha, text))
    return digits or (text.isascii() and " " not in text)


def recipe_for(preset: str, num_pairs: int) -> Preset:
    """The named preset. The default one and `puzzle` are first fitted to the size of the corpus."""
    if preset not in PRESETS:
        raise InputError(f"there is no preset {preset!r}; there are {', '.join(PRESETS)}")
    recipe = PRESETS[preset]
    if preset == "puzzle":  # a rule takes about as many steps to find in few pairs as in many
        return recipe.changed(default_epochs=min(max(round(300_000 / num_pairs), 1), 400))
    if preset != DEFAULT_PRESET:
        return recipe
    # More text needs fewer passes, and is less soon memorised. The preset is for 29,000 pairs.
    scarcity = math.sqrt(29_000 / num_pairs)
    recipe = recipe.changed(
        default_epochs=min(max(round(recipe.default_epochs * scarcity), 2), 100),
        weight_decay=round(recipe.weight_decay * min(scarcity, 1), 3),
    )
    if num_pairs < 10_000:  # too little to learn rare tokens from, and quickly memorised
        merges = min(recipe.merges, max(num_pairs // 2, 200))
        return recipe.changed(merges=merges, batch_tokens=1024, dropout=0.3)
    return recipe
