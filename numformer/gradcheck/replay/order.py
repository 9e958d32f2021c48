"""Matching returned gradients with arrays by their order: the commonest convention, and ours."""

from typing import Any

import numpy as np

from numformer.gradcheck.replay import names
from numformer.gradcheck.replay.data import is_data, is_target
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Broken, Tensor, has_shape_of


def by_order(replay: Replay, tensors: list[Tensor], returned: dict[str, Any]) -> dict[str, str]:
    """For each array, the name of what was returned in its place. Empty if the order is not plain.

    The author may have had all inputs in mind, with None for ids, or only some kinds of them.
    """
    values = dict(zip(replay.names, replay.values, strict=True))
    values |= {tensor.name: tensor.value for tensor in tensors}
    positional = replay.names[: replay.positional]
    floats = [t.name for t in tensors if not t.is_weight]
    meant = [t for t in tensors if not is_target(replay, t) and t.name not in replay.plan.pairing]
    inputs = [t.name for t in meant if not t.is_weight]
    arrays = [name for name in inputs if values[name].ndim]
    needed = [t.name for t in meant if not is_data(replay, t)]  # the inputs, then the weights
    held = [t.name for t in meant if t.is_weight and t.value.ndim]
    groups = [(inputs or floats)[:1], positional, floats, inputs, arrays, needed]
    groups += [[name for name in needed if name in inputs], list(filter(names.is_weight, needed))]
    groups += [
        [name for name in needed if name not in inputs],
        list(dict.fromkeys(arrays + needed)),
        held,
        [name for name in inputs if name not in arrays],
    ]

    def fits(group: list[str], given: list[str]) -> bool:
        pairs = zip(group, (returned[name] for name in given), strict=False)
        return all(d is None or has_shape_of(d, np.asarray(values[name])) for name, d in pairs)

    def as_many(groups: list[list[str]], *givens: list[str]) -> list[dict[str, str]]:
        pairs = [(group, given) for given in givens for group in groups if len(group) == len(given)]
        return [dict(zip(group, given, strict=True)) for group, given in pairs if given]

    # A loss is often returned with an accuracy, which is a number, or with its probabilities.
    fitting = [name for name in returned if any(fits([t.name], [name]) for t in meant)]
    no_metrics = [name for name in returned if name in fitting or np.ndim(returned[name])]
    usual = [needed, groups[6], positional if replay.method(1) else [], groups[0]]
    for pairs in as_many(groups, list(returned), no_metrics):
        if fits(list(pairs), list(pairs.values())):
            return pairs
    for pairs in as_many(usual, no_metrics, list(returned)):  # a shape is wrong, or the order is
        shapes = sorted(np.squeeze(values[name]).shape for name in pairs)
        is_shuffled = shapes == sorted(np.squeeze(returned[name]).shape for name in pairs.values())
        return {} if is_shuffled and not replay.is_strict else pairs
    has_more = any(gradient is not None for gradient in list(returned.values())[len(floats) :])
    if has_more and replay.is_strict and floats and not replay.plan.weights:
        raise Broken(
            f"backward returned {len(returned)} values for {len(floats)} floating-point input(s). "
            "Return one gradient for each, and add a Parameter's gradient into its `.grad`."
        )
    is_plain = fits(needed, fitting) and (replay.method(1) or len(fitting) <= len(needed))
    return dict(zip(needed, fitting, strict=False)) if is_plain else {}
