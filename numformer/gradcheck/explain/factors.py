"""Putting a name to a constant factor: 0.25 is 1/batch, and 2.83 is sqrt(d_k)."""

import math
import re
from collections.abc import Iterator

import numpy as np

from numformer.core import named_layers
from numformer.gradcheck.replay.passes import Replay
from numformer.support.arguments import is_float, is_ids

_MEAN = "a mean was probably taken where a sum belongs"
_SUM = "forward probably takes a mean, and backward forgot to divide"
_UNSURE = "look for a factor that only one of the two passes has"
_EITHER = "a scaling in forward is probably missing from backward, or is applied twice"


def explain_factor(factor: float, replay: Replay, *, summed: bool) -> str | None:
    """What `factor` equals, and the mistake that this suggests. None if it is nothing we know.

    `summed` says that a sum or mean lies between the tensor and the output.
    """
    matches = [
        (name, cause)
        for value, name, cause in _candidates(replay)
        if math.isclose(abs(factor), value, rel_tol=2e-5) and not math.isclose(value, 1)
    ]
    if not matches:
        return None
    names = list(dict.fromkeys(name for name, _ in matches))[:2]
    causes = {cause for _, cause in matches}
    # A 2 turns up in derivatives by itself, so its being the size of an axis proves little.
    coincidence = round(abs(factor), 3) in (0.5, 2) or (not summed and causes & {_MEAN, _SUM})
    cause = _UNSURE if coincidence or len(causes) > 1 else causes.pop()
    return f"{abs(factor):.4g} is {', and also '.join(names)}: {cause}."


def _candidates(replay: Replay) -> Iterator[tuple[float, str, str]]:
    for name, value in _settings(replay):
        if 0 < value < 1:
            yield 1 - value, f"1 - {name}", _EITHER
            yield 1 / (1 - value), f"1/(1 - {name})", _EITHER
        yield value, name, _EITHER
        yield 1 / value, f"1/{name}", _EITHER
    counts = list(_counts(replay))
    for count, meaning in counts:
        yield 1 / count, f"1/{count}, where {count} is {meaning}", _MEAN
        yield count, meaning, _SUM
    for width, meaning in _widths(replay):
        yield math.sqrt(width), f"sqrt({width}), where {width} is {meaning}", _EITHER
        yield 1 / math.sqrt(width), f"1/sqrt({width}), where {width} is {meaning}", _EITHER
    for ids in filter(is_ids, replay.values):
        if real := np.count_nonzero(ids):
            cause = "one pass probably counts the padding in its mean, and the other does not"
            yield real / ids.size, f"{real}/{ids.size}, the share of ids that are not 0", cause
            yield ids.size / real, f"{ids.size}/{real}, all ids over those that are not 0", cause


def _settings(replay: Replay) -> Iterator[tuple[str, float]]:
    """The positive numbers that the layer keeps or is given: a rate, a scale, a temperature."""
    held = [*vars(replay.layer).items(), *replay.options.items()]
    held += zip(replay.names, replay.values, strict=True)
    held += [(tensor.name, tensor.value) for tensor in replay.parameters]
    found: dict[float, str] = {}
    for name, value in held:
        if is_float(value) and np.size(value) == 1 and np.ravel(value)[0] > 0:
            found.setdefault(float(np.ravel(value)[0]), f"`{name}`")
    return ((name, value) for value, name in found.items())


def _counts(replay: Replay) -> Iterator[tuple[int, str]]:
    """The numbers that a mean might divide by. Each is given once, under its likeliest meaning."""
    found: dict[int, str] = {}
    for name, value in zip(replay.names, replay.values, strict=True):
        if not isinstance(value, np.ndarray) or not value.size:
            continue
        if value.ndim > 1:
            found.setdefault(len(value), "the batch size")
        for axis, size in enumerate(value.shape):
            found.setdefault(size, f"the size of axis {axis} of `{name}`")
        if value.ndim > 2:
            found.setdefault(math.prod(value.shape[:-1]), f"the number of rows in `{name}`")
        found.setdefault(value.size, f"the number of elements in `{name}`")
        if is_ids(value) and value.any():
            found.setdefault(int(np.count_nonzero(value)), f"the count of non-zero `{name}`")
    return iter(found.items())


def _widths(replay: Replay) -> Iterator[tuple[int, str]]:
    """The numbers whose square root a Transformer scales by."""
    arrays = [tensor.value for tensor in replay.float_inputs.values()]
    arrays = arrays[:1] or replay.outputs[:1]
    width = arrays[0].shape[-1] if arrays[0].ndim else 1
    heads = {count for _, count in head_counts(replay) if count > 1 and width % count == 0}
    for count in heads:
        yield width // count, "the width of one head (d_k)"
    is_attention = len(replay.float_inputs) >= 3 and not heads
    yield width or 1, "the width of a query (d_k)" if is_attention else "the width (d_model)"


def head_counts(replay: Replay) -> Iterator[tuple[str, int]]:
    for _, layer in named_layers(replay.layer):
        for name, value in vars(layer).items():
            if isinstance(value, int) and re.fullmatch("(n|num)?_?heads?|h", name.lower()):
                yield name, value
