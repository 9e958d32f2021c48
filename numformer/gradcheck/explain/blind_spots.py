"""What a check that passed could not have seen, given the inputs that it had."""

import re
from collections.abc import Iterator

import numpy as np

from numformer.core import named_weights
from numformer.gradcheck.measure.gradients import Measurement
from numformer.gradcheck.replay.changing import defaults, values_of
from numformer.gradcheck.replay.names import is_mask, is_weight
from numformer.gradcheck.replay.rewind import holds_generator
from numformer.support.arguments import is_ids
from numformer.support.errors import listed


def blind_spots(result: Measurement) -> Iterator[str]:
    replay, values = result.replay, values_of(result.replay)
    ids = {name: values[name] for name in replay.names if is_ids(values[name])}
    shapes = {t.name: t.value.shape for t in replay.arrays if t in result.first.gradients}
    shapes = {name: shape for name, shape in shapes.items() if not is_weight(name)}
    shapes |= {name: array.shape for name, array in ids.items()}
    if names := [name for name, shape in shapes.items() if 1 in shape]:
        yield f"An axis of size 1, as in {listed(names)}, can hide a missing sum or a wrong axis."
    if names := [
        n for n, shape in shapes.items() if len({*shape, 1}) <= len(shape) - shape.count(1)
    ]:
        yield f"Two axes of equal size, as in {listed(names)}, can hide a mix-up between them."
    for name, array in ids.items():
        is_table = (t.value.shape[:-1] == (array.size,) for t in replay.weights)
        if len(np.unique(array)) == array.size and any(is_table):
            yield f"No id is repeated in `{name}`, which would hide `grad[ids] += d`."
        if replay.is_strict and array.min() > 0 and (replay.is_loss or replay.layers[1:]):
            yield f"There is no padding (id 0) in `{name}`, so its handling is untried."
    for name, value in (defaults(replay) | values).items():
        is_argument = name in (*replay.names, *defaults(replay))
        if is_argument and is_mask(name) and value is None:
            yield f"`{name}` is absent, so masking is untried."
    if any(re.search(r"(\b|_|n)heads?$", name) and np.all(n == 1) for name, n in values.items()):
        yield "With one head, a mistake in splitting or merging heads cannot show."
    weights = named_weights(replay.layer) if replay.is_strict else []
    if names := [name for name, weight in weights if weight.frozen]:
        yield f"Frozen weights have no gradient to check: {listed(names)}."
    if holds_generator(replay.layer) and not replay.snapshot.generators:
        yield "No random numbers were drawn, so if the layer has dropout, that is untried."
    coarseness = max([0.0, *(c.coarseness for c in result.comparisons if c.verdict == "ok")])
    if coarseness > 1e-5:
        yield (
            "Forward rounds heavily here, as float32 inside it would, so errors below about "
            f"{3 * coarseness:.0e} of a gradient's size cannot be seen."
        )
