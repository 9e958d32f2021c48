"""Presets: a new classifier's shape and recipe, and the recipes that tune a trained BERT."""

from typing import Any

from numformer.tasks.text_task import TextPreset

_TUNING: dict[str, Any] = {"context": 256, "batch_tokens": 256, "default_epochs": 1}
_TUNING |= {"optimizer": "adam", "warmup_steps": 8, "weight_decay": 0.01, "least_steps": 40}

PRESETS = {
    "laptop": TextPreset(
        model={
            "d_model": 64,
            "num_heads": 4,
            "d_ff": 128,
            "num_layers": 2,
            "positions": "rotary",
            "norm_eps": 1e-5,
            "activation": "relu",
            "dropout": 0.1,
            "embedding_dropout": 0.3,
            "attention_dropout": 0.1,
            "class_dropout": 0.1,
        },
        context=256,
        merges=4000,
        embedding_start=0.1,
        batch_tokens=512,
        default_epochs=4,
        least_steps=150,
        optimizer="adam",
        learning_rate=1e-3,
        warmup_steps=20,
        weight_decay=0.1,
    ),
    "tune": TextPreset(learning_rate=5e-5, **_TUNING),
    "lora": TextPreset(learning_rate=1e-3, **_TUNING),
}
