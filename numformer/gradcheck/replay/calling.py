"""How someone else's backward pass is called: by its parameters' names, and then in order."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from types import FunctionType, MethodType
from typing import Any, Literal, NamedTuple

import numpy as np

from numformer.gradcheck.replay import names
from numformer.gradcheck.replay.rewind import is_filled_cell
from numformer.support.arguments import as_input, is_float, leaves, named_leaves
from numformer.support.objects import contents, is_holder

Path = tuple[Any, ...]  # the keys or slices that lead to a part of forward's result
_NO_GRADIENT = (names.is_cache, names.is_x)


class Unusable(Exception):
    """The code cannot be checked as it is. The message says why, and what to do."""


class Role(NamedTuple):
    """What one argument of backward is given. `key` is a Path, a position or a name."""

    kind: Literal["upstream", "output", "input", "option", "rate", "attribute"]
    key: Any


@dataclass(frozen=True)
class Reading:
    """One way to call backward. With no upstream among its roles, it gives a plain derivative."""

    roles: tuple[Role, ...]
    main: Path  # the part of forward's result that a plain derivative is of

    @property
    def is_plain(self) -> bool:
        return all(role.kind != "upstream" for role in self.roles)

    @property
    def outputs(self) -> list[Path]:
        """The parts of forward's result whose gradient is meant."""
        return [role.key for role in self.roles if role.kind == "upstream"] or [self.main]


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


def items_of(result: Any, at: Path = ()) -> list[Path]:
    """The paths of a tuple's, list's or dict's items. Anything else is its own one item."""
    whole = part(result, at)
    keys = range(len(whole)) if isinstance(whole, tuple | list) else []
    return [(*at, key) for key in (whole if isinstance(whole, dict) else keys)] or [at]


def main_output(result: Any, *, loss_first: bool = False) -> Path:
    """The first floating-point part of a result or, with `loss_first`, its first single number."""
    paths = [inner for item in items_of(result) for inner in items_of(result, item)]
    paths = [path for path in paths if is_float(part(result, path))]
    losses = [path for path in paths if loss_first and np.size(part(result, path)) == 1]
    return (sorted(losses, key=len) or paths or [()])[0]  # `cost`, and not `grads["db"]`


def reading_of(
    backward: Callable[..., Any], result: Any, named: dict[str, Role], only_upstream: bool
) -> Reading:
    """`named` has the inputs, options and rates, each for the parameter of its name."""
    items, main, is_method = items_of(result), main_output(result), inspect.ismethod(backward)
    inputs = {name: role for name, role in named.items() if role.kind == "input"}
    wanted = _to_fill(backward, named, len(items), 1 if is_method else len(inputs))
    rest = [name for name in wanted if name not in named]
    unused = [role for name, role in inputs.items() if name not in wanted]
    unclear = [name for name in rest if not (names.is_cache(name) or names.is_output(name))]
    gradients = [name for name in unclear if names.is_upstream(name)]
    is_sole = is_method and len(wanted) == 1 and not any(f(wanted[0]) for f in _NO_GRADIENT)
    is_one_each = not gradients and len(unclear) == len(items) == len(leaves(result)) > 1
    if only_upstream or is_sole or is_one_each:
        gradients = rest
    elif not gradients and (len(unclear) != len(unused) if len(items) == 1 else len(rest) > 1):
        gradients = unclear[:1]

    # The others are taken from the end of forward's result, and then from its inputs.
    others, roles = [name for name in rest if name not in gradients], dict(named)
    spare = min(max(len(items) - len(gradients), 1), len(items) - 1)
    for name in others if len(others) > spare else []:
        if name not in unclear and not (spare and names.is_cache(name)):
            roles[name] = Role("output", main)
    others = [name for name in others if name not in roles]
    leading = items[: len(items) - min(len(others), spare)]
    pool = [*(Role("output", path) for path in items[len(leading) :]), *unused]
    roles |= dict(zip(others, pool, strict=False))
    paths = leading if len(leading) >= len(gradients) else items_of(result, leading[0])
    roles |= {name: Role("upstream", path) for name, path in zip(gradients, paths, strict=False)}
    if lacking := [name for name in wanted if name not in roles]:
        raise Unusable(
            f"There is nothing to give to backward's `{lacking[0]}`. Pass it by keyword, or list "
            'all that backward takes, as in `backward_gets=("d_output", "self.cache")`.'
        )
    return Reading(tuple(roles[name] for name in wanted), main)


def _to_fill(
    backward: Callable[..., Any], known: Collection[str], items: int, starred: int
) -> list[str]:
    """Backward's required parameters, and the optional ones whose names ask for what we have."""
    parameters = positional_parameters(backward)

    def is_wanted(p: inspect.Parameter) -> bool:
        has_its_item = parameters.index(p) < items
        asks = has_its_item and (names.is_upstream(p.name) or names.is_cache(p.name))
        return p.default is p.empty or p.name in known or asks

    wanted = [parameter.name for parameter in takewhile(is_wanted, parameters)]
    has_star = any(p.kind == p.VAR_POSITIONAL for p in parameters_of(backward).values())
    return wanted or [f"*{number}" for number in range(starred if has_star else 0)]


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
    raise Unusable(
        "The function returns an array and does not work element by element, so its "
        "gradient must take the upstream gradient too: gradient(*inputs, d_out)"
    )
