"""Looking inside a layer that someone else wrote, and copying it, wherever it keeps things."""

import copy
import operator
import random
import sys
import types
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from types import CellType, FunctionType, MethodType, NoneType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Held = TypeVar("Held")
StandIn = Callable[[Any], Iterable[tuple[Any, Any]]]  # is shown each thing that is held
SEQUENCES = (list, tuple, deque)
_ATOMS = {bool, int, float, str, NoneType}
_CONTAINERS = (dict, *SEQUENCES)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_COPYABLE = (np.ndarray, np.random.Generator)
# Attributes that the library keeps on any layer, and that are no part of it.
_OF_A_PASS = frozenset({"_remembered", "_output_shape", "_stamp", "_finished"})
BOOKKEEPING = _OF_A_PASS | {"_built", "_as_loaded", "training", "extra_loss"}


def is_ours(cls: type) -> bool:
    """Is this one of the library's layers? No subclass is."""
    return cls.__module__.startswith(("numformer.layers.", "numformer.model."))


def contents(held: Any) -> Iterable[tuple[Any, Any]]:
    """The (key, value) pairs of a container, a layer or a helper object. Other things have none."""
    cls: type = type(held)
    if is_ours(cls) and "__getstate__" not in held.__dict__:  # the usual case, and a quick one
        return held.__dict__.items()
    if _is_holder(cls) and not isinstance(held, _CONTAINERS):
        attributes: dict[str, Any] = getattr(held, "__dict__", {})
        if "__getstate__" in attributes:  # it is being recorded, and this leaves the watchers out
            attributes = held.__getstate__()
        if slots := _slots(cls):
            attributes = attributes | {n: getattr(held, n) for n in slots if hasattr(held, n)}
        return attributes.items()
    if isinstance(held, dict):
        return held.items()
    return enumerate(held) if isinstance(held, SEQUENCES) else ()


def is_foreign(package: str) -> bool:
    """Is it one whose objects are used as they are, and never looked into?"""
    return package in ("numpy", "torch", *sys.stdlib_module_names) and package != "__main__"


def is_holder(held: object) -> bool:
    """True for layers, Parameters and helper objects; false for modules, files, optimisers..."""
    return _is_holder(held.__class__)  # type: ignore[arg-type]


@lru_cache(maxsize=512)
def _is_holder(cls: type) -> bool:
    modules = [base.__module__ for base in cls.__mro__]
    if any(module.startswith("numformer.") for module in modules):
        return "numformer.core" in modules
    foreign = is_foreign(modules[0].partition(".")[0])
    has_attributes = cls.__dictoffset__ != 0 or bool(_slots(cls))
    own = has_attributes and not foreign and not issubclass(cls, type | Enum)
    return own or cls in (SimpleNamespace, UserDict, UserList)


@lru_cache(maxsize=512)
def _slots(cls: type) -> list[str]:
    members = (
        item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items()
    )
    return [name for name, member in members if isinstance(member, types.MemberDescriptorType)]


def reachable(root: object) -> list[Any]:
    """`root` and all that it holds in attributes, containers and closures, but numbers and text."""
    found: dict[int, Any] = {}
    waiting = [root]
    while waiting:
        held = waiting.pop()
        if id(held) not in found and type(held) not in _ATOMS:
            found[id(held)] = held
            waiting += _referents(held)
    return list(found.values())


def _referents(held: Any) -> list[Any]:
    if is_holder(held) or isinstance(held, _CONTAINERS):
        return [item for _, item in contents(held)]
    if isinstance(held, MethodType):
        return [held.__self__, held.__func__]
    if isinstance(held, types.BuiltinMethodType):
        return [held.__self__]
    if isinstance(held, partial):
        return [held.func, held.args, held.keywords]
    if isinstance(held, FunctionType):
        return [*(held.__closure__ or ()), held.__defaults__, held.__kwdefaults__]
    if isinstance(held, CellType):
        with suppress(ValueError):  # a cell can be empty
            return [held.cell_contents]
    return []


def deep_copy(root: Held, stand_in: StandIn) -> Held:
    """A copy of all that `root` holds, but for the (original, stand-in) pairs of `stand_in`.

    Unlike in `copy.deepcopy`, a lambda that mentions `self` comes to mean the copy, a view of an
    array follows that array's stand-in, and what cannot be copied is shared.
    """
    everything = reachable(root)
    stand_ins = {id(old): new for held in everything for old, new in stand_in(held)}
    views = [
        held for held in everything if isinstance(held, np.ndarray) and id(held.base) in stand_ins
    ]
    for view in views:
        stand_ins.pop(id(view), None)
    return _Copier(stand_ins, is_twin=False).copied(root)


def twin_of(root: Held, stand_ins: dict[int, Any]) -> Held:
    """Like `deep_copy`, with the stand-ins by id, for a layer that is to run beside the original.

    It has no memory of a pass. It shares the random generators, and any list or dict that a lambda
    mentions, unless that holds layers: someone is waiting to read it.
    """
    return _Copier(stand_ins, is_twin=True).copied(root)


class _Copier:
    """Whatever can be part of a cycle is entered in `copies` before its contents are copied."""

    def __init__(self, stand_ins: dict[int, Any], is_twin: bool) -> None:
        self.stand_ins, self.is_twin = stand_ins, is_twin
        self.copies = dict(stand_ins)  # by the original's id, as deepcopy keeps them
        self.forgotten = _OF_A_PASS if is_twin else ()

    def copied(self, held: Any) -> Any:
        copies = self.copies
        if type(held) in _ATOMS or id(held) in copies:
            return copies.get(id(held), held)
        if self.is_twin and (isinstance(held, GENERATORS) or _is_config(held)):
            return held
        if is_ours(type(held)) and is_holder(held):  # these have nothing but plain attributes
            twin = copies[id(held)] = object.__new__(type(held))
            attributes = twin.__dict__
            for name, item in contents(held):
                if name not in self.forgotten:
                    is_fixed = type(item) in _ATOMS or name == "_built"
                    attributes[name] = item if is_fixed else self.copied(item)
            return twin
        if isinstance(held, np.ndarray) and id(held.base) in self.stand_ins:
            return copies.setdefault(id(held), _same_view(held, self.stand_ins[id(held.base)]))
        if isinstance(held, MethodType):
            return MethodType(self.copied(held.__func__), self.copied(held.__self__))
        if isinstance(held, partial):
            function, arguments, keywords = map(self.copied, _referents(held))
            return partial(function, *arguments, **keywords)
        if type(held) is tuple or (isinstance(held, tuple) and hasattr(held, "_make")):
            return getattr(held, "_make", type(held))([self.copied(item) for item in held])
        if isinstance(held, FunctionType):
            return self._function(held)
        ways = ("__copy__", "__deepcopy__", "__setstate__")  # an object's own ways are left to it
        plain = is_holder(held) and not any(hasattr(type(held), way) for way in ways)
        if plain or isinstance(held, list | dict | deque):
            return self._container(held)
        return copy.deepcopy(held, copies) if _can_be_copied(held) else held

    def _function(self, held: FunctionType) -> FunctionType:
        copies, old_cells = self.copies, held.__closure__ or ()
        unfilled = [cell for cell in old_cells if id(cell) not in copies]
        cells = tuple(copies.setdefault(id(cell), CellType()) for cell in old_cells)
        twin = copies[id(held)] = FunctionType(held.__code__, held.__globals__, None, None, cells)
        for name in ("__name__", "__dict__", "__defaults__", "__kwdefaults__"):
            setattr(twin, name, self.copied(getattr(held, name)))
        for cell in unfilled:
            for content in _referents(cell):
                is_log = isinstance(content, list | dict) and self.is_twin
                is_log = is_log and not any(map(is_holder, reachable(content)))
                copies[id(cell)].cell_contents = content if is_log else self.copied(content)
        return twin

    def _container(self, held: Any) -> Any:
        twin = self.copies[id(held)] = copy.copy(held)
        items = list(contents(twin))
        self.copies.setdefault(id(self.copies), []).append(items)  # or ids could recur
        put = operator.setitem if isinstance(held, _CONTAINERS) else object.__setattr__
        for key, item in items:
            if type(item) not in _ATOMS or key in self.forgotten:
                put(twin, key, None if key in self.forgotten else self.copied(item))
        if isinstance(held, dict) and any(type(key) not in _ATOMS for key in held):  # by Parameter
            for key in held:
                twin[self.copied(key)] = twin.pop(key)
        return twin


def _is_config(held: object) -> bool:
    return is_ours(type(held)) and not is_holder(held)  # it never changes


def _same_view(view: NDArray[Any], new_base: NDArray[Any]) -> NDArray[Any]:
    """Keep a stored `weight.value.T`, or a slice, looking at the weight's own memory."""
    base = view.base
    if base is None or base.dtype != view.dtype or not base.flags.c_contiguous or not view.size:
        return view.copy()
    offset = (view.ctypes.data - base.ctypes.data) // view.itemsize * new_base.itemsize
    strides = [stride // view.itemsize * new_base.itemsize for stride in view.strides]
    return np.ndarray(view.shape, new_base.dtype, new_base, offset, strides)


def _can_be_copied(held: object) -> bool:
    if isinstance(held, _COPYABLE) or type(held).__module__.startswith("numformer."):
        return True
    try:
        copy.deepcopy(held)
    except Exception:  # a module, a lock or an open file
        return False
    return True
