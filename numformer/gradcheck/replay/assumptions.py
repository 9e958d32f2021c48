"""Putting into words what was assumed in running someone's code, and what was left out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from numformer.gradcheck.replay import calling
from numformer.gradcheck.replay.pairing import Pairing
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import RESULT, STEP, Tensor, has_shape_of
from numformer.gradcheck.replay.slopes import MATCH
from numformer.gradcheck.replay.updates import Updates
from numformer.gradcheck.replay.weights import matters
from numformer.support.arguments import is_float, is_numbers, leaves, named_leaves
from numformer.support.errors import listed


def without_gradient(pairing: Pairing) -> list[Tensor]:
    """The arrays that the output depends on, and that are no part of one with a gradient."""
    replay = pairing.replay
    paired = [t.value for t in replay.tensors if t.parameter or t.name in pairing.sources]
    return [
        tensor
        for tensor in pairing.tensors
        if tensor.name not in pairing.sources
        and tensor.value.ndim
        and not any(np.shares_memory(tensor.value, value) for value in paired)
        and (tensor.is_weight or matters(replay, tensor))
    ]


def unused(pairing: Pairing, reading: calling.Reading, result: Any) -> list[str]:
    """What backward returned and is nothing's gradient, and outputs that it is not told of."""
    returned = [name for name in pairing.returned if is_numbers(pairing.offers[name])]
    paths = [*reading.outputs, *(role.key for role in reading.roles if role.kind == "output")]
    used = leaves([calling.part(result, path) for path in paths])
    outputs = named_leaves("output", result) if pairing.replay.method(1) else {}
    return [name for name in returned if name not in pairing.taken()] + [
        name
        for name, leaf in outputs.items()
        if is_float(leaf) and all(leaf is not u for u in used)
    ]


def about_the_call(replay: Replay, reading: calling.Reading) -> list[str]:
    """How backward is called, unless it is simply given the upstream gradient or its inputs."""
    inputs = calling.argument_names(replay.method(0), len(replay.inputs))
    said = []
    for kind, key, name in () if replay.is_strict or replay.plan.backward_gets else reading.roles:
        if kind == "input" and name != inputs[key]:
            said.append(f"`{name}` is `{inputs[key]}`")
        elif kind == "rate":
            said.append(f"`{name}` is {replay.rates[name]}")
        elif kind == "output" or (kind == "upstream" and (key or len(reading.roles) > 1)):
            what = f"`output{calling.spelled(key)}`" if key else "the output"
            said.append(f"`{name}` is {'the gradient of ' if kind == 'upstream' else ''}{what}")
    return [f"In backward, {', '.join(said)}."] if said else []


def about_the_pairs(pairing: Pairing, updates: Updates, left: list[Tensor]) -> Iterator[str]:
    found = {
        n: source for n, source in pairing.sources.items() if source and n not in pairing.in_order
    }
    if found and (len(pairing.tensors) > 1 or RESULT not in found.values()):
        pairs = [
            f"`{n}` with {'its step' if s == STEP + n else f'`{s}`'}" for n, s in found.items()
        ]
        yield f"Paired {', '.join(pairs)}. The option `pairing` overrides that."
    if any(source.startswith(STEP) for source in found.values()):
        yield f"A step is {updates.rate:g} times the gradient. " + (
            f"That is `{updates.rate_name}`."
            if updates.rate_name
            else "That rate was fitted, so it would hide a factor that all weights share."
        )
    if moved := [t.name for t in left if t.is_weight and np.any(pairing.offers[STEP + t.name])]:
        yield (
            f"A pass changes {listed(moved)}, but not by a multiple of the gradient. To have a "
            "weight checked, use plain SGD with no decay, or keep its gradient in an attribute "
            f"such as `self.d{moved[0].rpartition('.')[2]}`."
        )
    # A loss of the difference of two inputs cannot tell us which of them is the prediction.
    for name, source in pairing.sources.items():
        gradient = pairing.offers.get(source, 0)
        for tensor in left if np.any(gradient) and not pairing.replay.plan.pairing else []:
            if (
                not pairing.replay.is_strict
                and has_shape_of(gradient, tensor.value)
                and pairing.slopes.distance(tensor, -1 * gradient) < MATCH
            ):
                yield (
                    f"`{source}` is meant for `{name}`. If it is meant for `{tensor.name}`, it has "
                    "the wrong sign."
                )
