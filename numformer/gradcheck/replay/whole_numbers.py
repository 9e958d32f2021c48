"""Whole numbers are taken for ids, masks and sizes, unless backward gives them a gradient.

Then they are real numbers that happen to be whole, as in `self.b = 0` or the table of XOR.
"""

from typing import Any

import numpy as np

from numformer.gradcheck.replay.pairing import link
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import RESULT, Pass, has_shape_of
from numformer.support.arguments import is_float


def with_gradients(replay: Replay, made: Pass) -> list[str]:
    """The names of the whole inputs and attributes that seem to have got a gradient, or a step."""
    replay.rewind()
    held = {name: place.value for name, place in replay.held().items()}
    inputs = dict(zip(replay.names, replay.values, strict=True))
    spare = {
        name: offer
        for name, offer in made.offers.items()
        if name not in replay.plan.sources.values()
        and is_float(offer)
        and np.any(offer)
        and not np.array_equal(offer, held.get(name, []))
    }
    may_be_metrics = not replay.plan.methods[1] and replay.plan.sources

    def is_for(name: str, value: Any, offer: str) -> bool:
        fits = has_shape_of(spare[offer], np.asarray(value))
        if offer == name or link(name, offer):
            return fits or not np.any(value)
        is_returned = name in inputs and offer.startswith(RESULT)
        return fits and is_returned and not (may_be_metrics and np.any(value))

    return [
        name
        for name, value in (held | inputs).items()
        if isinstance(value, int | np.ndarray | np.integer)
        and np.asarray(value).dtype.kind in "iu"
        and any(is_for(name, value, offer) for offer in spare)
    ]


def as_floats(replay: Replay, names: list[str]) -> Replay:
    """`replay` must not have run yet, and is spent afterwards."""
    held = replay.held()
    for name in names:
        if name in replay.names:
            replay.values[replay.names.index(name)] = replay.values[replay.names.index(name)] * 1.0
        elif name in held:
            held[name].put(held[name].value * 1.0)
    replay.freeze()
    return replay.fresh_copy()
