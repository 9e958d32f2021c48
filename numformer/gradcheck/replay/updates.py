"""Reading gradients off a backward pass that updates the weights, and keeps nothing else."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from numformer.gradcheck.replay.changing import changed, values_of
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import STEP, Pass, Tensor
from numformer.gradcheck.replay.slopes import Slopes
from numformer.support.arguments import scaled


class Updates(NamedTuple):
    weights: list[Tensor]  # those that move by `rate` times a gradient
    rate: float = 1.0
    rate_name: str | None = None  # None if no setting has that value, so that it was fitted


def find_updates(replay: Replay, slopes: Slopes, made: Pass) -> Updates:
    steps = {t: made.offers.get(STEP + t.name, 0) for t in replay.weights}
    steps = {tensor: step for tensor, step in steps.items() if np.any(step)}
    if not steps or any(map(_is_like_adams, steps.values())):
        return Updates([])

    def doubled_in(again: Pass) -> dict[Tensor, Any]:
        twice = [
            t for t in steps if np.allclose(again.offers[STEP + t.name], 2 * steps[t], 1e-4, 1e-13)
        ]
        return {tensor: steps[tensor] for tensor in twice}

    lopsided = _lopsided(replay, steps) if replay.arguments else []
    if replay.arguments:  # decay, momentum from before and clipping do not double
        steps = doubled_in(replay.run(arguments=scaled(replay.arguments, 2)))
    if not steps:
        return Updates([])
    updated = [*steps, *(tensor for tensor in lopsided if tensor not in steps)]
    settings: dict[float, list[str]] = {}  # by value, as each weight may have its own optimiser
    for name, value in values_of(replay).items():
        if isinstance(value, float) and value and name not in replay.plan.weights:
            settings.setdefault(value, []).append(name)
    rates, others = [], []  # the settings that a step is proportional to, or depends on otherwise
    for value, names in settings.items():
        twin = changed(replay, dict.fromkeys(names, 2 * value))
        with suppress(Exception):
            twin.start(np.random.default_rng(0))
            again = twin.run(arguments=replay.arguments)
            if len(doubled_in(again)) == len(steps):
                rates.append(Updates(updated, value, names[0]))
            elif np.array_equal(again.output, made.output):
                others += [t for t in steps if np.any(again.offers[STEP + t.name] != steps[t])]
    if len(rates) == 1 and not others:
        return rates[0]
    claimed, true = slopes.both(*min(steps.items(), key=lambda item: slopes.unlikeness(*item)))
    return Updates(updated, float(f"{abs(claimed @ true) / (true @ true or 1):.5g}") or 1.0)


def _lopsided(replay: Replay, steps: dict[Tensor, Any]) -> list[Tensor]:
    """Weights that rest with no upstream gradient, yet do not turn round when it does.

    No optimiser is like that, but a gradient that reads a weight after its update is.
    """
    rest, turned = (replay.run(arguments=scaled(replay.arguments, by)).offers for by in (0, -1))
    return [
        tensor
        for tensor, step in steps.items()
        if not np.any(rest[STEP + tensor.name])
        and not np.allclose(turned[STEP + tensor.name], -step, 1e-4, 1e-13)
    ]


def _is_like_adams(step: Any) -> bool:
    """The first step of Adam or RMSprop has the gradient's signs, and one size throughout."""
    sizes = np.abs(np.extract(step != 0, step))
    return sizes.size > 2 and bool(sizes.std() < 0.05 * sizes.mean())
