"""Copies of a replay with other settings, weights or sizes."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.gradcheck.replay import names
from numformer.gradcheck.replay.calling import parameters_of
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.weights import is_our_setting, move_off_start
from numformer.support.arguments import copied

Changes = dict[str, Any]  # new values, by the names of `values_of`


def values_of(replay: Replay) -> Changes:
    """Every argument, and every number and array that the code holds, by name."""
    replay.rewind()
    held = {path: place.value for path, place in replay.held().items()}
    weights = {tensor.name: tensor.value for tensor in replay.weights}
    return dict(zip(replay.names, replay.values, strict=True)) | held | weights


def changed(replay: Replay, changes: Changes) -> Replay:
    """A name that `values_of` lacks is a parameter of forward that had been left at its default."""
    known = values_of(replay)
    variant = replay.fresh_copy(**{n: value for n, value in changes.items() if n not in known})
    _apply(variant, changes)
    return variant


def _apply(variant: Replay, changes: Changes) -> None:
    weights, held = {tensor.name: tensor.value for tensor in variant.weights}, variant.held()
    for name, value in changes.items():
        if name in weights:
            weights[name][...] = value
        elif name in held:
            held[name].put(value)
        else:
            variant.values[position := variant.names.index(name)] = value
            if position in variant.float_inputs:
                variant.float_inputs[position].value = np.array(value, float)


def redrawn(replay: Replay, chosen: Collection[str], rng: np.random.Generator) -> Changes:
    """Other values of the same kind: positive ones stay so, and probabilities stay below 1."""
    found = {tensor.name: tensor.value.copy() for tensor in replay.tensors if tensor.name in chosen}
    for value in found.values():
        if is_signed(value):
            value[...] = rng.permuted(value, axis=None)
        move_off_start(value, rng, [1] if value.any() and value.min() >= 0 else [-1, 1])
    return found


def is_signed(value: Array) -> bool:
    return bool(value.min(initial=0) < 0 < value.max(initial=0))


def after_a_call(
    replay: Replay, chosen: Collection[str], rng: np.random.Generator, cut: Changes
) -> Replay:
    """A copy that has been used before, with other masks and ids, and the `chosen` redrawn."""
    now = copied(values_of(replay))
    arrays = [name for name in replay.names if isinstance(now[name], np.ndarray) and now[name].ndim]
    earlier = {name: np.roll(now[name], 1, axis=(0, -1)) for name in arrays}
    earlier |= redrawn(replay, chosen, rng) | cut
    variant = changed(replay, earlier)
    variant.start(rng)
    variant.forward(*variant.current_inputs())  # and a pass with no backward, as in validation
    variant.clear()
    variant.find_weights()  # backward may have replaced them
    _apply(variant, {name: now[name] for name in earlier})
    return variant


def defaults(replay: Replay) -> Changes:
    """Those of forward's parameters that the user has not given."""
    parameters = list(parameters_of(replay.method(0)).values())[len(replay.inputs) :]
    return {p.name: p.default for p in parameters if p.name not in replay.options}


def settings(replay: Replay) -> dict[str, float]:
    """The plain numbers among forward's arguments, and in the user's own objects."""
    held = {name: p.value for name, p in replay.held().items() if not is_our_setting(p)}
    given = defaults(replay) | dict(zip(replay.names, replay.values, strict=True)) | held
    floats = {name: value for name, value in given.items() if type(value) is float}
    return {n: value for n, value in floats.items() if not (names.is_label(n) or names.is_y(n))}


def shortened(replay: Replay, kept: slice) -> Iterator[tuple[int, Changes]]:
    """Each axis of the first input, cut in all inputs that have it there; then, anywhere."""
    given = zip(replay.names, replay.values, strict=True)
    arrays = {name: value for name, value in given if isinstance(value, np.ndarray)}

    def cut(array: Array, size: int, axis: int | None) -> Array:
        has_it = [n == size and axis in (None, i) for i, n in enumerate(array.shape)]
        return np.asarray(array[tuple(kept if is_cut else slice(None) for is_cut in has_it)])

    for axis, size in enumerate(np.shape(arrays.get(replay.names[0], 0)) if arrays else ()):
        for where in (axis, None) if size > 1 else ():
            yield axis, {name: cut(array, size, where) for name, array in arrays.items()}
