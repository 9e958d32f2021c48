"""Copying a layer, and winding it back, so that every forward pass starts from the same state.

A finite difference subtracts two outputs. That means something only if both passes drew the same
dropout masks and saw the same running averages, wherever the layer's author chose to keep them.
"""

import copy
import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MethodType,
    SimpleNamespace,
)
from typing import Any, TypeVar

import numpy as np

from numformer.core import Array, Layer, Parameter

Held = TypeVar("Held")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_PLAIN = (bool, int, float, str, type(None), list, tuple, dict, np.ndarray, MethodType)


def reachable(root: object) -> list[Any]:
    """`root` and all that it holds, through attributes, containers and closures."""
    found: dict[int, Any] = {}
    waiting = [root]
    while waiting:
        held = waiting.pop()
        if id(held) not in found:
            found[id(held)] = held
            waiting.extend(_contents(held))
    return list(found.values())


def _contents(held: Any) -> list[Any]:
    if isinstance(held, dict):
        return list(held.values())
    if isinstance(held, list | tuple):
        return list(held)
    if isinstance(held, MethodType | BuiltinMethodType):
        return [held.__self__]
    if isinstance(held, partial):
        return [held.func, held.args, held.keywords]
    if isinstance(held, FunctionType):
        return [*(held.__closure__ or ()), held.__defaults__, held.__kwdefaults__]
    if isinstance(held, CellType):
        with suppress(ValueError):  # a cell can be empty
            return [held.cell_contents]
    return [vars(held)] if _has_own_attributes(held) else []


def _has_own_attributes(held: object) -> bool:
    """True for layers and their helper objects; false for modules, loggers, files and so on."""
    if isinstance(held, Layer | Parameter | SimpleNamespace):
        return True
    package = type(held).__module__.partition(".")[0]
    foreign = package == "numpy" or (package in sys.stdlib_module_names and package != "__main__")
    return hasattr(held, "__dict__") and not foreign and not isinstance(held, type)


def float64_copy(root: Held) -> Held:
    """A deep copy in which every floating-point array is float64. What was shared stays shared."""
    everything = reachable(root)
    arrays = [held for held in everything if isinstance(held, np.ndarray)]
    # deepcopy looks each object up in this table first, and takes what it finds as the copy.
    copies: dict[int, Any] = {id(a): a.astype(np.float64) for a in arrays if a.dtype.kind == "f"}
    for array in arrays:
        if id(array) in copies and id(array.base) in copies:
            copies[id(array)] = _same_view(array, copies[id(array.base)])
    closures = [held for held in everything if isinstance(held, FunctionType) and held.__closure__]
    cells = {id(cell): cell for function in closures for cell in function.__closure__ or ()}
    copies |= {key: CellType() for key in cells}
    for function in closures:  # a lambda that mentions `self` must mean the copy
        copies[id(function)] = _with_cells(function, copies)
    for held in everything:
        if id(held) not in copies and not _can_be_copied(held):
            copies[id(held)] = held
    for key, cell in cells.items():
        for content in _contents(cell):
            copies[key].cell_contents = copy.deepcopy(content, copies)
    return copy.deepcopy(root, copies)


def _same_view(view: Array, new_base: Array) -> Array:
    """Keep a stored `weight.value.T`, or a slice, looking at the weight's own memory."""
    base = view.base
    if base is None or base.dtype != view.dtype or not base.flags.c_contiguous or not view.size:
        return view.astype(np.float64)
    offset = (view.ctypes.data - base.ctypes.data) // view.itemsize * 8
    strides = [stride // view.itemsize * 8 for stride in view.strides]
    return np.ndarray(view.shape, np.float64, new_base, offset, strides)


def _with_cells(function: FunctionType, copies: dict[int, Any]) -> FunctionType:
    cells = tuple(copies[id(cell)] for cell in function.__closure__ or ())
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


def _can_be_copied(held: object) -> bool:
    if isinstance(held, (*_PLAIN, partial)) or _has_own_attributes(held):
        return True
    try:
        copy.deepcopy(held)
    except Exception:  # a module, a lock or an open file
        return False
    return True


def find_generators(root: object) -> list[Any]:
    """Every source of randomness that `root` may draw from: its own, its module's, the globals."""
    everything = reachable(root)
    classes = {
        base for held in everything if _has_own_attributes(held) for base in type(held).mro()
    }
    members = [member for cls in classes for member in vars(cls).values()]
    functions = [held for held in everything + members if isinstance(held, FunctionType)]
    modules = {id(function.__globals__): function.__globals__ for function in functions}
    candidates = (
        everything + members + [held for names in modules.values() for held in names.values()]
    )
    candidates += [default for function in functions for default in function.__defaults__ or ()]
    found = {
        id(held): held
        for held in candidates
        if isinstance(held, _GENERATORS) and not isinstance(held, random.SystemRandom)
    }
    return [np.random, random, *found.values()]


def holds_generator(root: object) -> bool:
    return any(isinstance(held, _GENERATORS) for held in reachable(root))


def get_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "setstate"):
        generator.setstate(state)
    else:
        generator.set_state(state)


@contextmanager
def random_state_kept(root: object) -> Iterator[None]:
    """On leaving, every generator that `root` can reach is as it was on entering."""
    states = [(generator, get_state(generator)) for generator in find_generators(root)]
    try:
        yield
    finally:
        for generator, state in states:
            set_state(generator, state)


@contextmanager
def unseeded_generators_seeded(active: bool) -> Iterator[None]:
    """A last resort, for a forward pass that calls `np.random.default_rng()` afresh each time.

    Meanwhile, such a generator takes its seed from NumPy's global one, which can be wound back.
    """
    real = np.random.default_rng

    def default_rng(seed: Any = None) -> np.random.Generator:
        return real(np.random.randint(2**31 - 1) if seed is None else seed)

    if active:
        vars(np.random)["default_rng"] = default_rng
    try:
        yield
    finally:
        if active:
            vars(np.random)["default_rng"] = real


class Snapshot:
    """The attributes, containers, arrays and random generators below `root`, at one moment."""

    def __init__(self, root: object) -> None:
        everything = reachable(root)
        self.dicts = [(held, dict(held)) for held in everything if isinstance(held, dict)]
        self.lists = [(held, list(held)) for held in everything if isinstance(held, list)]
        self.arrays = [
            (held, held.copy())
            for held in everything
            if isinstance(held, np.ndarray) and held.flags.writeable
        ]
        self.generators = [(held, get_state(held)) for held in find_generators(root)]

    def restore(self) -> None:
        for held_dict, entries in self.dicts:
            held_dict.clear()
            held_dict.update(entries)
        for held_list, items in self.lists:
            held_list[:] = items
        for array, values in self.arrays:
            array[...] = values
        for generator, state in self.generators:
            set_state(generator, state)

    def forget_unchanged(self) -> None:
        """After one pass, stop restoring the arrays and generators that it did not touch."""
        self.arrays = [(now, then) for now, then in self.arrays if differs(now, then)]
        self.generators = [
            (generator, state)
            for generator, state in self.generators
            if pickle.dumps(get_state(generator)) != pickle.dumps(state)
        ]

    def random_position(self) -> bytes:
        """A value that changes whenever a random number is drawn."""
        return pickle.dumps([get_state(generator) for generator, _ in self.generators])


def differs(now: Array, then: Array) -> bool:
    return now.shape != then.shape or now.tobytes() != then.tobytes()
