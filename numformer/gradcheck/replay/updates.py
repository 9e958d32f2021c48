"""Reading gradients off a backward pass that takes a step of plain SGD, and keeps nothing else."""

import numpy as np

from numformer.gradcheck.replay import calling, names
from numformer.gradcheck.replay.changing import after_a_call, values_of
from numformer.gradcheck.replay.held import own_functions
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import STEP, Tensor
from numformer.support.arguments import scaled


def learning_rate(replay: Replay) -> tuple[str, float] | None:
    """Backward's parameter of such a name; or the one value of such attributes, or defaults."""
    values = {n: p.default for n, p in calling.parameters_of(replay.method(1)).items()}
    own = {name: (values | replay.rates | replay.options)[name] for name in values}
    inner = {
        n: p.default
        for f in own_functions(replay.roots)
        for n, p in calling.parameters_of(f).items()
    }
    for settings in (own, values_of(replay), inner):
        found = {
            float(value): name
            for name, value in settings.items()
            if names.is_rate(name) and isinstance(value, int | float) and value
            if name not in replay.plan.weights
        }
        if len(found) == 1:
            return next((name, value) for value, name in found.items())
    return None


def by_plain_sgd(replay: Replay, moved: list[Tensor], rng: np.random.Generator) -> list[Tensor]:
    """Those whose step owes nothing to an earlier call, and doubles with a small upstream gradient.

    That rules out momentum, Adam, RMSprop and weight decay.
    """
    later = after_a_call(replay, [tensor.name for tensor in moved], rng, cut={})
    later.start(rng)
    small, twice = (scaled(replay.arguments, factor) for factor in (1e-3, 2e-3))
    first, second = replay.run(arguments=small).offers, later.run(arguments=twice).offers
    factor = 2 if replay.arguments else 1
    return [
        tensor
        for tensor in moved
        if np.linalg.norm(second[STEP + tensor.name] - factor * (step := first[STEP + tensor.name]))
        < 0.05 * np.linalg.norm(step)
    ]
