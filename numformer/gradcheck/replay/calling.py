"""How to call a layer that someone else wrote, and how to read what it returns."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.support.arguments import accepts, is_float, leaves, rebuild

_MASK_OR_TARGET = re.compile("mask|hide|target|label|true|truth|gold|wanted|expected")
_TARGET_OF_A_LOSS = re.compile("y|t|weights?")


def positional_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # written in C
        return []
    return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def by_position(
    forward: Callable[..., Any], inputs: tuple[Any, ...], options: Mapping[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Turn `forward(x, memory=m)` into `forward(x, m)`, since backward may return a `d_memory`."""
    options = dict(options)
    for parameter in positional_parameters(forward)[len(inputs) :]:
        value = options.get(parameter.name)
        if not isinstance(value, np.ndarray) or parameter.kind == parameter.POSITIONAL_ONLY:
            break
        inputs += (options.pop(parameter.name),)
    return inputs, options


def input_names(forward: Callable[..., Any], inputs: Sequence[Any]) -> list[str]:
    """A name for each leaf of `inputs`, taken from the signature of `forward`."""
    known = [parameter.name for parameter in positional_parameters(forward)]
    names = []
    for position, value in enumerate(inputs):
        name = known[position] if position < len(known) else f"input {position}"
        nested = isinstance(value, tuple | list | dict)
        names += [f"{name}[{i}]" for i in range(len(leaves(value)))] if nested else [name]
    return names


def upstream_choices(
    backward: Callable[..., Any], output: Any, rng: np.random.Generator
) -> list[tuple[tuple[Any, ...], list[Array]]]:
    """The ways in which `backward` may want its random upstream gradient, the likeliest first.

    Each is the arguments to pass, and the weight that this gives to each floating-point output.
    A gradient of all ones would not do: through a softmax it comes out as zero, right or wrong.
    """
    drawn = [_draw_like(leaf, rng) if is_float(leaf) else None for leaf in leaves(output)]
    floats = [item for item in drawn if item is not None]
    weights = [np.asarray(item) for item in floats]

    def only_first(count: int) -> list[Array]:
        return weights[:count] + [np.zeros_like(weight) for weight in weights[count:]]

    if weights[0].size == 1 and accepts(backward, 0):
        optional = positional_parameters(backward)
        if not accepts(backward, 1) or (optional and optional[0].default is None):
            return [((), [np.ones_like(weights[0]), *only_first(0)[1:]])]  # a loss: backward()
    if not isinstance(output, tuple | list | dict):
        return [((floats[0],), weights)]
    choices: list[tuple[tuple[Any, ...], list[Array]]] = [
        (tuple(floats[:count]), only_first(count))
        for count in range(len(floats), 1, -1)
        if accepts(backward, count)
    ]
    if len(drawn) > len(floats) and not accepts(backward, len(floats)):
        choices.append((tuple(drawn), weights))
    together = (rebuild(output, iter(drawn)),)
    return [*choices, (together, weights), ((floats[0],), only_first(1))]


def _draw_like(output: Any, rng: np.random.Generator) -> Any:
    if np.size(output) > 1:
        return rng.standard_normal(np.shape(output))
    number = rng.uniform(1.1, 1.9)  # clearly not 1, so that a loss which ignores it is caught
    return np.full(output.shape, number) if isinstance(output, np.ndarray) else np.float64(number)


def may_be_constant(name: str, value: Any, *, is_loss: bool) -> bool:
    """Is this floating-point input a setting, a mask or a target, which needs no gradient?"""
    if not isinstance(value, np.ndarray) or _MASK_OR_TARGET.search(name.lower()):
        return True
    if is_loss and _TARGET_OF_A_LOSS.fullmatch(name.lower()):
        return True
    return bool(np.all((value == 0) | (value == 1)) or np.all((value == 0) | (value <= -1e4)))


def match_gradients(returned: Any, groups: Sequence[list[int]]) -> dict[int, Any] | None:
    """Say which input each returned gradient belongs to, or None if there are too many.

    `groups` are the sets of inputs that the author may have had in mind, from the widest (all of
    them, with None for ids) to the narrowest (only those that must have a gradient).
    """
    gradients = leaves(returned)
    for group in groups:
        if len(gradients) == len(group):
            return dict(zip(group, gradients, strict=True))
    while gradients and gradients[-1] is None:
        gradients.pop()
    for group in reversed(groups):
        if len(gradients) <= len(group):
            return dict(zip(group, gradients, strict=False))
    return None
