"""The ways in which a backward pass that someone else wrote may want to be called.

Names only suggest which way is tried first. `settle.py` chooses by running them.
"""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from types import FunctionType, MethodType
from typing import Any, Literal, NamedTuple

import numpy as np

from numformer.gradcheck.replay.rewind import is_filled_cell
from numformer.support.arguments import as_input, is_float, leaves, named_leaves
from numformer.support.objects import contents, is_holder

Path = tuple[Any, ...]  # the keys or slices that lead to a part of forward's result
_UPSTREAM = re.compile(
    r"d(?!ata|im|il|ep|ro|ty|eca)\w*|g[yz]?|\w*(grad|delta|upstream|error)\w*", re.IGNORECASE
)
_CACHE = re.compile(
    r"(?!d_|dc[ot]|dmem|.*grad)\w*(cache|saved|ctx|context|memo|tape)\w*", re.IGNORECASE
)  # attention has a `d_context` and a `d_memory`
_OUTPUT = re.compile(r"[ysp]|out\w*|probs?|act\w*|sig\w*|soft\w*|result", re.IGNORECASE)
_INPUT = re.compile(r"[xz]|inputs?", re.IGNORECASE)
_LABELS = re.compile(r"[yt]|y_?(true|batch|train|one_?hot)|(target|label)s?\w*", re.IGNORECASE)
RATE = re.compile(r"lr|\w*rate|eta|alpha|step(_?size)?", re.IGNORECASE)
_SPARE = inspect.Parameter.KEYWORD_ONLY  # marks the stand-ins for `*arguments`


class Role(NamedTuple):
    """What one argument of backward is given. `key` is a Path, a position or a name."""

    kind: Literal["upstream", "output", "input", "option", "rate", "attribute"]
    key: Any
    parameter: str = ""


@dataclass(frozen=True)
class Reading:
    """One way to call backward. With no upstream among its roles, it gives a plain derivative."""

    roles: tuple[Role, ...]
    outputs: tuple[Path, ...]  # the parts of forward's result whose gradient is meant
    oddity: int = 0  # how many of the roles go against their parameters' names

    @property
    def is_plain(self) -> bool:
        return all(role.kind != "upstream" for role in self.roles)


def part(nested: Any, path: Path) -> Any:
    for key in path:
        nested = nested[key]
    return nested


def spelled(path: Path) -> str:
    return "".join(f"[:{key.stop}]" if isinstance(key, slice) else f"[{key!r}]" for key in path)


def floats_in(result: Any, paths: Sequence[Path]) -> list[Any]:
    return [leaf for path in paths for leaf in leaves(part(result, path)) if is_float(leaf)]


def undecorated(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function behind a `wrapper(*args, **kwargs)` that was made without `functools.wraps`."""
    if isinstance(function, MethodType):
        return MethodType(undecorated(function.__func__), function.__self__)
    if not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
        return function
    passes_on = function.__code__.co_flags & inspect.CO_VARARGS
    cells = filter(is_filled_cell, function.__closure__ or ())
    inner = [cell.cell_contents for cell in cells if inspect.isfunction(cell.cell_contents)]
    is_wrapper = passes_on and len(inner) == 1 and inner[0] is not function
    return undecorated(inner[0]) if is_wrapper and function.__code__.co_argcount < 2 else function


def parameters_of(function: Callable[..., Any] | None) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(undecorated(function)).parameters) if function else {}
    except ValueError:  # written in C
        return {"inputs": inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)}


def positional_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = parameters_of(function).values()
    return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def argument_names(forward: Callable[..., Any], count: int) -> list[str]:
    known = [parameter.name for parameter in positional_parameters(forward)]
    return known[:count] + [f"input {position}" for position in range(len(known), count)]


def input_names(forward: Callable[..., Any], inputs: Sequence[Any]) -> list[str]:
    """A name for each leaf of `inputs`, taken from the signature of `forward`."""
    named = zip(argument_names(forward, len(inputs)), inputs, strict=True)
    return [leaf for name, value in named for leaf in named_leaves(name, value)]


def takes_labels(forward: Callable[..., Any], backward: Callable[..., Any] | None) -> bool:
    """Do the names that only backward has speak of labels, and of no upstream gradient?"""
    names = parameters_of(backward).keys() - parameters_of(forward).keys()
    return any(map(_LABELS.fullmatch, names)) and not any(map(_UPSTREAM.fullmatch, names))


def main_output(result: Any, *, loss_first: bool = False) -> Path:
    """The first floating-point part of a result or, with `loss_first`, its first single number."""
    paths = [path for path in _parts(result) if is_float(part(result, path))]
    losses = [path for path in paths if loss_first and np.size(part(result, path)) == 1]
    return (losses or paths or [()])[0]


def _parts(result: Any) -> list[Path]:
    """All of a result, its leading items together, each item, and the items of the first."""
    if isinstance(result, dict):
        return [(), *((key,) for key in result)]
    if not isinstance(result, tuple | list):
        return [()]
    inner = [(0, *path) for path in _parts(result[0])[1:]] if result else []
    leading = [(slice(len(result) - 1),)] if len(result) > 2 else []
    return [(), *leading, *[(0,)] * bool(result), *inner, *((i,) for i in range(1, len(result)))]


@dataclass
class Signature:
    """Backward's parameters, and what there is to fill them with."""

    backward: Callable[..., Any]
    result: Any  # of forward
    inputs: list[str]  # the names of forward's arguments
    options: Collection[str]
    only_upstream: bool  # as for an nf.Layer

    def __post_init__(self) -> None:
        self.main = main_output(self.result)
        first = part(self.result, self.main)
        self.is_loss = is_float(first) and np.size(first) == 1
        self.is_method = self.only_upstream or inspect.ismethod(self.backward)
        self.paths = _parts(self.result)[:12]
        self.ranks = {name: rank for rank, name in enumerate(named_leaves("", self.result))}
        self.parameters = positional_parameters(self.backward)
        if any(p.kind == p.VAR_POSITIONAL for p in parameters_of(self.backward).values()):
            spare = [f"_{number}" for number in range(min(len(self.inputs) + 2, 5))]
            self.parameters += [inspect.Parameter(name, _SPARE) for name in spare]

    def readings(self) -> list[Reading]:
        """The ways to fill the parameters, the likeliest first."""
        found = [r for r in islice(self._fill((), 0), 2000) if floats_in(self.result, r.outputs)]
        may_be_plain = self.is_loss or not self.only_upstream
        return sorted((r for r in found if may_be_plain or not r.is_plain), key=self._unlikeliness)

    def _unlikeliness(self, reading: Reading) -> tuple[int, int, int, bool, int]:
        """A reading should account for all of forward's result, by its gradient if it can."""
        kept = [role.key for role in reading.roles if role.kind == "output"]
        used = {rank for path in (*reading.outputs, *kept) for rank in self._span(path)}
        covered = len(floats_in(self.result, reading.outputs))
        spread = len(reading.roles) if self.only_upstream and not self.is_loss else 0
        return reading.oddity, -covered, -len(used), reading.is_plain != self.is_loss, -spread

    def _fill(self, roles: tuple[Role, ...], oddity: int) -> Iterator[Reading]:
        following = self.parameters[len(roles)] if len(roles) < len(self.parameters) else None
        for role, is_odd in self._roles_for(following) if following else []:
            if oddity + is_odd < 2 and self._may_follow(role, roles):
                yield from self._fill((*roles, role), oddity + is_odd)
        if following and following.default is following.empty and following.kind != _SPARE:
            return
        outputs = tuple(role.key for role in roles if role.kind == "upstream")
        if not outputs and following and isinstance(following.default, int | float):
            # A loss that takes an upstream gradient, even with a default, should use it.
            oddity += self.only_upstream or bool(_UPSTREAM.fullmatch(following.name))
        yield Reading(roles, outputs or (self.main,), oddity + self._is_unusual(roles))

    def _roles_for(self, parameter: inspect.Parameter) -> list[tuple[Role, bool]]:
        """Each role that it could have, and whether its name speaks against that."""
        name, is_optional = parameter.name, parameter.default is not parameter.empty
        if name in self.options:
            return [(Role("option", name, name), False)]
        if self.only_upstream:
            return [(Role("upstream", path, name), False) for path in self.paths]
        is_known = name in self.inputs
        is_upstream, is_rate, is_cache, is_input, is_output = (
            bool(pattern.fullmatch(name)) and not is_known
            for pattern in (_UPSTREAM, RATE, _CACHE, _INPUT, _OUTPUT)
        )
        is_sole = self.is_method and len(self.parameters) == 1  # and so may be called anything
        no_upstream = is_cache or is_rate or is_known and not is_sole or is_optional > is_upstream
        upstream = [(Role("upstream", path, name), no_upstream) for path in self.paths]
        if is_optional and not is_known:
            return upstream
        is_bound = is_upstream or is_rate or is_known
        no_input = is_bound or name in ("y", "out") and len(self.inputs) == 1 < len(self.parameters)
        given = [
            (Role("input", i, name), no_input and name != n) for i, n in enumerate(self.inputs)
        ]
        kept = [(Role("output", path, name), is_bound or is_input) for path in self.paths[::-1]]
        rate = [(Role("rate", name, name), False)] if is_rate else []
        return rate + (
            kept + given + upstream if is_cache or is_output else given + upstream + kept
        )

    def _may_follow(self, role: Role, earlier: tuple[Role, ...]) -> bool:
        """Nothing is given twice, and things of one kind keep their order unless they are named."""
        before = [other.key for other in earlier if other.kind == role.kind]
        if role.kind == "input":
            is_named = role.parameter == self.inputs[role.key]
            return role.key not in before and (is_named or role.key > max(before, default=-1))
        if role.kind == "output":
            return not any({*self._span(key)} & {*self._span(role.key)} for key in before)
        is_next = (max(self._span(key)) + 1 == min(self._span(role.key)) for key in before[-1:])
        return role.kind != "upstream" or all(is_next)

    def _is_unusual(self, roles: tuple[Role, ...]) -> bool:
        names, kinds = [role.parameter for role in roles], {role.kind for role in roles}
        caches = [r.key for r in roles if r.kind == "output" and self._span(r.key) != [0]]
        with_gradient = {n for r in roles if r.kind == "upstream" for n in self._span(r.key)}
        if any(with_gradient & {*self._span(path)} for path in caches):
            return True  # a cache has no gradient
        if kinds == {"output"} and not (_OUTPUT.fullmatch(names[0]) or _CACHE.fullmatch(names[0])):
            return True  # or a slope that is written for y and is given x would pass
        if not self.is_method:  # a function needs more than the upstream gradient
            return len(roles) == 1 and kinds == {"upstream"} and not _UPSTREAM.fullmatch(names[0])
        is_plain = bool(roles) and not self.is_loss and "upstream" not in kinds
        return is_plain and not any(_INPUT.fullmatch(name) or name in self.inputs for name in names)

    def _span(self, path: Path) -> list[int]:
        """Which leaves of forward's result lie below `path`."""
        prefix = "".join(f"[{key!r}]" for key in path if not isinstance(key, slice))
        return [self.ranks[name] for name in named_leaves(prefix, part(self.result, path))] or [-1]


def random_upstream(output: Any, rng: np.random.Generator) -> Any:
    """All ones would not do: through a softmax they come out as zero, right or wrong."""
    if not is_float(output):
        return None
    if np.size(output) != 1:
        return rng.standard_normal(np.shape(output))
    number = rng.uniform(1.1, 1.9)  # clearly not 1, so that a loss which ignores it is caught
    return np.full(output.shape, number) if isinstance(output, np.ndarray) else np.float64(number)


def with_arrays(returned: Any, shapes: list[tuple[int, ...]]) -> Any:
    """Lists of numbers that have one of these `shapes` become arrays, and dataclasses dicts."""
    if is_holder(returned) and not isinstance(returned, dict | tuple | list):
        return dict(contents(returned))
    if isinstance(array := as_input(returned), np.ndarray) and array.shape in shapes:
        return array
    is_sequence = type(returned) in (tuple, list)
    return [with_arrays(item, shapes) for item in returned] if is_sequence else returned


def chain_rule(derivative: Any, d_out: Any, shapes: list[tuple[int, ...]]) -> Any:
    """From a slope for each element, or from a whole Jacobian, to the gradient of an array
    with one of these `shapes`."""
    if derivative is None or np.shape(derivative) in ((), d_out.shape):
        return derivative if derivative is None else derivative * d_out
    if any(np.shape(derivative) == d_out.shape + shape for shape in shapes):
        return np.tensordot(d_out, derivative, d_out.ndim)
    raise TypeError(
        "the function returns an array and does not work element by element, so its "
        "gradient must take the upstream gradient too: gradient(*inputs, d_out)"
    )
