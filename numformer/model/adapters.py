"""Giving a whole model LoRA adapters, and folding them back into its weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from numformer.core import Layer, Seed, named_layers
from numformer.layers import Linear, LinearWithoutBias, LoRA
from numformer.layers.frozen import freeze, thaw
from numformer.model.stack_config import LanguageModelConfig


def add_lora(model: Any, rank: int, *, rng: Seed = None) -> None:
    """In place: freeze a LanguageModel, or all of a Classifier but its head, and adapt it.

    Afterwards `model.parameters()` are just what is left to learn.
    """
    config = getattr(model, "config", None)
    if not isinstance(config, LanguageModelConfig) or hasattr(model, "transform"):
        raise ValueError("LoRA is for a LanguageModel or a Classifier, such as `loaded.model`")
    if config.lora_rank:
        raise ValueError("this model has adapters already; merge_lora(model) folds them in")
    config = replace(config, lora_rank=rank)
    attach_adapters(getattr(model, "bert", model), rank, rng)
    model.config = config


def merge_lora(model: Any) -> None:
    """In place: the same outputs from plain layers, all of whose weights can learn again."""
    for layer, name, child in _children(model):
        if isinstance(child, LoRA):
            setattr(layer, name, child.merged())
    thaw(model)
    model.config = replace(model.config, lora_rank=None)


def attach_adapters(body: Layer, rank: int, rng: Seed) -> None:
    rng = np.random.default_rng(rng)
    freeze(body)
    for layer, name, child in _children(body):
        if isinstance(child, Linear | LinearWithoutBias):
            setattr(layer, name, LoRA(child, rank, rng=rng).train(child.training))


def _children(root: Layer) -> list[tuple[Layer, str, Any]]:
    return [(layer, *item) for _, layer in named_layers(root) for item in vars(layer).items()]
