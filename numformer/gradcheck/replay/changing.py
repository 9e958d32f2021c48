"""Copies of a replay with other settings, weights or sizes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.gradcheck.replay.passes import Replay

Changes = dict[str, Any]  # new values, by the names of `values_of`


def values_of(replay: Replay) -> Changes:
    """Every argument, and every number and array that the code holds, by name."""
    replay.rewind()
    held = {path: place.value for path, place in replay.held().items()}
    weights = {tensor.name: tensor.value for tensor in replay.weights}
    return dict(zip(replay.names, replay.values, strict=True)) | held | weights


def changed(replay: Replay, changes: Changes) -> Replay:
    variant = replay.fresh_copy()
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
    return variant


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
