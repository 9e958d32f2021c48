"""The arguments and results of a layer: arrays, alone or in tuples, lists and dicts."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


def leaves(nested: Any) -> list[Any]:
    """The items of nested tuples, lists and dicts, in order. Anything else is one item."""
    if isinstance(nested, dict):
        nested = list(nested.values())
    if isinstance(nested, tuple | list):
        return [leaf for item in nested for leaf in leaves(item)]
    return [nested]


def named_leaves(name: str, nested: Any) -> dict[str, Any]:
    """The same items, each under the expression that gives it, such as `grads['W'][0]`."""
    if not isinstance(nested, dict | tuple | list):
        return {name: nested}
    items = nested.items() if isinstance(nested, dict) else enumerate(nested)
    return {
        n: leaf for k, item in items for n, leaf in named_leaves(f"{name}[{k!r}]", item).items()
    }


def rebuild(nested: Any, items: Iterator[Any]) -> Any:
    """The reverse of `leaves`: the structure of `nested`, filled with `items`."""
    if isinstance(nested, dict):
        return {key: rebuild(item, items) for key, item in nested.items()}
    if isinstance(nested, tuple | list):
        filled = [rebuild(item, items) for item in nested]
        return type(nested)(*filled) if hasattr(nested, "_fields") else type(nested)(filled)
    return next(items)


def copied(nested: Any) -> Any:
    """`nested` with a copy of each array. One array that occurs twice becomes two."""
    items = (leaf.copy() if isinstance(leaf, np.ndarray) else leaf for leaf in leaves(nested))
    return rebuild(nested, items)


def scaled(nested: Any, factor: float) -> Any:
    return rebuild(nested, (leaf if leaf is None else factor * leaf for leaf in leaves(nested)))


def is_float(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.dtype.kind == "f")
    return isinstance(value, float | np.floating)


def is_numbers(value: object) -> bool:
    """A number, or an array of numbers, of any real kind."""
    is_numpy = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    return is_numpy or isinstance(value, int | float)


def is_ids(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.size > 0


def is_mask(value: object) -> bool:
    """Does it hold two kinds of value only: 0 and 1, or 0 and huge negative numbers?"""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        return False
    return bool(np.all((value == 0) | (value == 1)) or np.all((value == 0) | (value <= -1e4)))


def as_input(value: Any) -> Any:
    """A list of numbers becomes an array. Everything else stays what it is."""
    if isinstance(value, list) and all(isinstance(leaf, int | float) for leaf in leaves(value)):
        try:
            return np.array(value) if value else value
        except ValueError:  # rows of unequal length
            return value
    return value


def accepts(function: Callable[..., Any], count: int) -> bool:
    """Can `function` be called with `count` positional arguments?"""
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # written in C, so there is no telling
        pass
    return True
