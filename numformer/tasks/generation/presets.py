"""Presets: a new language model's shape and recipe, and the recipes that tune a trained one."""

from typing import Any

from numformer.tasks.text_task import TextPreset


def _shape(d_model: int, d_ff: int, layers: int, heads: int, dropout: float) -> dict[str, Any]:
    return {
        "d_model": d_model,
        "num_heads": heads,
        "num_groups": None,
        "d_ff": d_ff,
        "num_layers": layers,
        "positions": "rotary",
        "norm": "rms",
        "activation": "gated_silu",
        "attention_bias": False,
        "tie_embeddings": False,
        "dropout": dropout,
        "embedding_dropout": 0.0,
        "attention_dropout": 0.0,
        "window": None,
        "layer_types": None,
        "num_experts": None,
        "top_k": 2,
        "balance": 0.01,
        "renormalize": None,
        "pool_balance": False,
    }


NO_DROPOUT = {"dropout": 0.0, "embedding_dropout": 0.0, "attention_dropout": 0.0}
_TUNING: dict[str, Any] = {"context": 128, "batch_tokens": 256, "default_epochs": 1}
_TUNING |= {"optimizer": "adam", "warmup_steps": 5}

# The epochs are for a million characters.
PRESETS = {
    # Under half a minute.
    "laptop": TextPreset(
        model=_shape(64, 128, layers=2, heads=2, dropout=0.0),
        context=64,
        silent_start=True,
        batch_tokens=2048,
        default_epochs=2,
        most_steps=350,
        learning_rate=0.025,
        warmup_steps=5,
        weight_decay=0.1,
        muon_momentum=0.85,
        newton_schulz_steps=3,
    ),
    # For a quarter of an hour.
    "small": TextPreset(
        model=_shape(96, 192, layers=6, heads=2, dropout=0.1),
        context=128,
        silent_start=True,
        batch_tokens=4096,
        default_epochs=10,
        learning_rate=0.01,
        warmup_steps=20,
        weight_decay=0.25,
        muon_momentum=0.9,
        newton_schulz_steps=3,
    ),
    "tune": TextPreset(learning_rate=1e-4, **_TUNING),
    "lora": TextPreset(model=NO_DROPOUT, learning_rate=1e-3, **_TUNING),
}
