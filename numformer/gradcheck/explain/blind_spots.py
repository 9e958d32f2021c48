"""What a check that passed could not have seen, given the inputs that it had."""

import re
from collections.abc import Iterator

import numpy as np

from numformer.core import named_layers, named_weights
from numformer.gradcheck.measure.gradients import Measurement
from numformer.gradcheck.replay.calling import parameters_of
from numformer.gradcheck.replay.changing import values_of
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.rewind import holds_generator
from numformer.support.arguments import is_ids
from numformer.support.errors import listed


def blind_spots(result: Measurement) -> list[str]:
    replay = result.replay
    return [*_in_arrays(result), *_in_ids(replay), *_in_settings(replay), *_in_measurement(result)]


def _in_arrays(result: Measurement) -> Iterator[str]:
    replay = result.replay
    checked = {t.name: t.value for t in result.first.gradients if not t.is_weight}
    named = zip(replay.names, replay.values, strict=True)
    arrays = checked | {name: value for name, value in named if is_ids(value)}
    if names := [name for name, array in arrays.items() if 1 in array.shape]:
        yield f"An axis of size 1, as in {listed(names)}, can hide a missing sum or a wrong axis."
    if names := [
        n for n, a in arrays.items() if len(set(a.shape) - {1}) < a.ndim - a.shape.count(1)
    ]:
        yield f"Two axes of equal size, as in {listed(names)}, can hide a mix-up between them."
    if names := [name for name, a in checked.items() if a.size > 1 and a.min() == a.max()]:
        yield f"All values are equal in {listed(names)}, which can hide almost any mistake."
    elif names := [n for n, a in checked.items() if a.size > 1 and not a.min() < 0 < a.max()]:
        yield f"All values have one sign in {listed(names)}, so a branch for the other is untried."
    if names := [t.name for t in replay.float_inputs.values() if t.name in replay.plan.unchecked]:
        yield f"No gradient was returned for {listed(names)}, so it was taken to be a constant."
    if not result.comparisons:
        yield "There is no floating-point input and no Parameter, so no gradient was checked."


def _in_ids(replay: Replay) -> Iterator[str]:
    for name, ids in zip(replay.names, replay.values, strict=True):
        if not is_ids(ids):
            continue
        tables = [t for t in replay.weights if t.value.ndim == 2 and len(t.value) > ids.max()]
        if tables and len(np.unique(ids)) == ids.size:
            yield f"No id is repeated in `{name}`, which would hide `grad[ids] += d`."
        if (
            replay.is_strict
            and ids.min() > 0
            and (replay.is_loss or named_layers(replay.layer)[1:])
        ):
            yield f"There is no padding (id 0) in `{name}`, so its handling is untried."


def _in_settings(replay: Replay) -> Iterator[str]:
    given = values_of(replay)
    for name in parameters_of(replay.method(0)):
        if re.search("mask|hide", name):
            mask = given.get(name)
            if mask is None or (isinstance(mask, np.ndarray) and len(np.unique(mask)) < 2):
                yield f"`{name}` is absent or the same everywhere, so masking is untried."
    if any(
        re.search(r"(\b|_|n)heads?$", name) and n is not None and np.all(n == 1)
        for name, n in given.items()
    ):
        yield "With one head, a mistake in splitting or merging heads cannot show."
    weights = named_weights(replay.layer) if replay.is_strict else []
    if names := [name for name, weight in weights if weight.frozen]:
        yield f"Frozen weights have no gradient to check: {listed(names)}."
    if holds_generator(replay.layer) and not replay.snapshot.generators:
        yield "No random numbers were drawn, so if the layer has dropout, that is untried."


def _in_measurement(result: Measurement) -> Iterator[str]:
    comparisons = result.comparisons
    zero = [c for c in comparisons if c.verdict == "zero"]
    # One parameter with no effect is normal: the bias of attention's keys never has any.
    if names := [c.tensor.name for c in zero if not c.tensor.is_weight or zero == comparisons]:
        yield (
            f"The gradient of {listed(names)} is zero, or too small to measure, at these inputs. "
            "That would hide a wrong factor; try values of about 1."
        )
    if names := [c.tensor.name for c in comparisons if c.verdict == "unsure"]:
        yield f"The gradient of {listed(names)} could not be measured well at these inputs."
    coarse = [
        float(np.median(c.doubt[c.measured])) / c.largest for c in comparisons if c.verdict == "ok"
    ]
    if max(coarse, default=0) > 1e-5:
        yield (
            "Forward rounds heavily here, as float32 inside it would, so errors below about "
            f"{3 * max(coarse):.0e} of a gradient's size cannot be seen."
        )
