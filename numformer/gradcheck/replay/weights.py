"""Finding the weights that are plain arrays or numbers: all that the output depends on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.gradcheck.replay.held import Place
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Tensor
from numformer.support.arguments import is_float, is_mask, leaves
from numformer.support.objects import reachable


def move_off_start(value: Array, rng: np.random.Generator, signs: Sequence[int] = (-1, 1)) -> None:
    """Leave a weight's initial values, since a gain of 1 or a bias of 0 hides its own mistakes."""
    size = min(float(np.abs(value).max(initial=0)), 1.0) or 1.0
    from_zero = size * rng.uniform(0.1, 0.3, value.shape) * rng.choice(signs, value.shape)
    # Shrinking keeps a variance positive, and a fraction below 1.
    value[...] = np.where(value == 0, from_zero, value * rng.uniform(0.55, 0.95, value.shape))


def float_arrays(replay: Replay) -> dict[str, Place]:
    held = replay.held().items()
    return {n: p for n, p in held if isinstance(p.value, np.ndarray) and is_float(p.value)}


def let_it_build_its_weights(replay: Replay) -> None:
    """Some layers make their weights when they first see an input. If so, keep what that made."""
    replay.rewind()
    cold, before = replay.snapshot, [place.value for place in float_arrays(replay).values()]
    replay.forward(*replay.current_inputs())
    made = {n: p for n, p in float_arrays(replay).items() if not any(p.value is a for a in before)}
    replay.freeze()
    if not those_that_matter(replay, made):
        replay.snapshot = cold
        return
    _forget_the_call(replay)
    doubles = {id(p.value): p.value.astype(float) for p in made.values() if p.value.itemsize < 8}
    for place in float_arrays(replay).values():  # like all that was there at the start
        place.put(doubles.get(id(place.value), place.value))
    replay.freeze()


def _forget_the_call(replay: Replay) -> None:
    """A second call shows which lists and counters grow with each. Take both calls off those."""
    replay.rewind()
    lists = [(held, len(held)) for held in reachable(replay.roots) if isinstance(held, list)]
    counters = {name: place for name, place in replay.held().items() if type(place.value) is int}
    replay.forward(*replay.current_inputs())
    for held, length in lists:
        del held[length - (len(held) - length) :]
    for name, now in replay.held().items():
        if name in counters and type(now.value) is int:
            now.put(counters[name].value - (now.value - counters[name].value))


def is_our_setting(place: Place) -> bool:
    is_ours = type(place.holder).__module__.startswith("numformer.")
    return is_ours and not isinstance(place.value, np.ndarray)


def those_that_matter(replay: Replay, places: dict[str, Place]) -> list[str]:
    """The paths of the arrays and floats that the output depends on, each array once."""
    found, seen = [], set()
    for name, place in places.items():
        is_array = isinstance(place.value, np.ndarray)
        if id(place.value) in seen or not is_float(place.value) or is_our_setting(place):
            continue
        seen |= {id(place.value)} if is_array else set()
        replay.weights.append(tensor := Tensor(name, np.asarray(place.value), place=place))
        if tensor.value.size and matters(replay, tensor):
            found.append(name)
        replay.weights.pop()
        place.put(place.value)
    return found


def matters(replay: Replay, tensor: Tensor) -> bool:
    """Does forward's result change when this array does?"""
    value, rng = tensor.value, np.random.default_rng(0)
    if np.isinf(value).any():
        return True
    shift: Any = rng.uniform(0.05, 0.1, value.shape)
    if value.ndim and is_mask(value):
        shift = np.where(value == 0, 1, -1)
    one, other = (
        leaves([replay.result_at(tensor, ..., by), replay.extra_loss()]) for by in (0, shift)
    )
    return len(one) != len(other) or not all(
        np.array_equal(a, b, equal_nan=True) for a, b in zip(one, other, strict=True) if is_float(a)
    )
