"""Which tokens a MixtureOfExperts counts in its balancing loss.

A layer counts those of its own forward. Between forward and backward, that can be corrected: a
model knows its padding, and a training step knows what the other threads have chosen.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from numformer.core import Array, Layer, named_layers
from numformer.layers.experts import MixtureOfExperts, usage_in


def mixtures(layers: Iterable[Layer]) -> list[MixtureOfExperts]:
    return [layer for layer in layers if isinstance(layer, MixtureOfExperts)]


def mixtures_in(model: Layer) -> list[MixtureOfExperts]:
    return mixtures(layer for _, layer in named_layers(model))


def balance_experts(model: Any, padding: Array | None) -> None:
    """After a language model's blocks. `padding` broadcasts to (B, H, Q, K)."""
    if padding is not None:
        seen = ~padding.all(axis=(1, 2))  # (B, T): a token that none can see is padding
        for layer in mixtures_in(model):
            if layer.routing and not len(layer.routing.real) % seen.size:
                real = layer.routing.real & np.resize(seen, len(layer.routing.real))
                layer.routing = replace(layer.routing, real=real)
                _count_together([layer], is_pool=False)
    if _pools(model):
        _count_together(mixtures_in(model), is_pool=True)


def balance_twins(teams: Sequence[Sequence[Layer]]) -> float:
    """Each team is a model's layers, after the forward of one shard.

    Returns the whole batch's balancing loss, which the first team now has as its `extra_loss`.
    """
    for twins in reversed(list(zip(*teams, strict=True))):  # children before their parents
        _count_together(mixtures(twins), is_pool=False)
        if _pools(twins[0]):
            _count_together([layer for twin in twins for layer in mixtures_in(twin)], is_pool=True)
    for first, *others in zip(*map(mixtures, teams), strict=True):
        first.extra_loss += sum(twin.extra_loss for twin in others)
    return sum(layer.extra_loss for layer in mixtures(teams[0]))


def padding_after(model: Layer, counted: Array) -> dict[str, Array]:
    """`hide=` for a language model with experts: all that follows a text's last `counted` token.

    Those tokens cannot change any logit that counts, so only the balancing loss would notice them.
    """
    if not getattr(getattr(model, "config", None), "num_experts", None) or np.ndim(counted) != 2:
        return {}
    hide = ~np.logical_or.accumulate(counted[:, ::-1], axis=1)[:, ::-1]
    return {"hide": hide} if hide.any() and "padding" in model.handles else {}


def _pools(model: Layer) -> bool:
    return hasattr(model, "blocks") and getattr(vars(model).get("config"), "pool_balance", False)


def _count_together(layers: list[MixtureOfExperts], *, is_pool: bool) -> None:
    """They are the twins of one layer, or else a pool, in which each layer keeps its own usage."""
    if routings := {layer: layer.routing for layer in layers if layer.routing}:
        if len({(r.probs.shape[1], r.chosen.shape[1]) for r in routings.values()}) > 1:
            raise ValueError("pool_balance needs the same num_experts and top_k in every block")
        usage, count = usage_in(list(routings.values()))
        for layer, routing in routings.items():
            layer.set_balancing_loss(routing, usage, count)
            if not is_pool:
                layer.usage = usage
