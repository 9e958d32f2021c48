"""Looking inside a layer that someone else wrote, and copying it, wherever it keeps things."""

import copy
import sys
import types
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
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
_COPYABLE = (*_CONTAINERS, np.ndarray, np.random.Generator, MethodType, partial)


def contents(held: Any) -> Iterable[tuple[Any, Any]]:
    """The (key, value) pairs of a container, a layer or a helper object. Other things have none."""
    cls: type = type(held)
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


def is_holder(held: object) -> bool:
    """True for layers, Parameters and helper objects; false for modules, files, optimisers..."""
    return _is_holder(held.__class__)  # type: ignore[arg-type]


@lru_cache(maxsize=512)
def _is_holder(cls: type) -> bool:
    modules = [base.__module__ for base in cls.__mro__]
    if any(module.startswith("numformer.") for module in modules):
        return "numformer.core" in modules
    package = modules[0].partition(".")[0]
    foreign = package == "numpy" or (package in sys.stdlib_module_names and package != "__main__")
    has_attributes = cls.__dictoffset__ != 0 or bool(_slots(cls))
    own = has_attributes and not foreign and not issubclass(cls, type)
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
    if _is_patch(held):
        return [held.__self__, held.__func__]
    if isinstance(held, MethodType | types.BuiltinMethodType):
        return [held.__self__]
    if isinstance(held, partial):
        return [held.func, held.args, held.keywords]
    if isinstance(held, FunctionType):
        return [*(held.__closure__ or ()), held.__defaults__, held.__kwdefaults__]
    if isinstance(held, CellType):
        with suppress(ValueError):  # a cell can be empty
            return [held.cell_contents]
    return []


def _is_patch(held: Any) -> bool:
    """A function that was bound to one object by hand, and is no method of its class."""
    return isinstance(held, MethodType) and not any(
        member is held.__func__
        for base in type(held.__self__).__mro__
        for member in vars(base).values()
    )


def deep_copy(root: Held, stand_in: StandIn, *, share_logs: bool = False) -> Held:
    """A copy of all that `root` holds, but for the (original, stand-in) pairs of `stand_in`.

    Unlike in `copy.deepcopy`, a lambda that mentions `self` comes to mean the copy, a view of an
    array follows that array's stand-in, and what cannot be copied is shared. With `share_logs`, so
    is a list or dict that a lambda mentions, unless it holds layers: someone is waiting to read it.
    """
    everything = reachable(root)
    stand_ins = {id(old): new for held in everything for old, new in stand_in(held)}
    copies: dict[int, Any] = dict(stand_ins)  # deepcopy takes what it finds here as the copy
    ours, functions, cells, patches = [], [], [], []
    for held in everything:
        if isinstance(held, np.ndarray):
            copies |= (
                _same_view(held, stand_ins[id(held.base)]) if id(held.base) in stand_ins else {}
            )
        elif is_holder(held):
            if type(held).__module__.startswith("numformer.") and id(held) not in copies:
                ours.append(
                    held
                )  # these have plain attributes only, and are quicker to copy by hand
                copies[id(held)] = object.__new__(type(held))
        elif isinstance(held, FunctionType):
            functions.append(held)
        elif isinstance(held, CellType):
            cells.append(held)
            copies[id(held)] = CellType()
            for log in _referents(held) if share_logs else ():
                if isinstance(log, list | dict) and not any(map(is_holder, reachable(log))):
                    copies[id(log)] = log
        elif _is_patch(held):
            patches.append(held)
            copies[id(held)] = partial(held)  # to be filled in, once its object has been copied
        elif not _can_be_copied(held):
            copies[id(held)] = held
    for function in functions:
        closure = tuple(copies[id(cell)] for cell in function.__closure__ or ())
        if closure or function.__defaults__ or function.__kwdefaults__:
            twin = FunctionType(function.__code__, function.__globals__, None, None, closure)
            vars(twin).update(vars(function))
            copies[id(function)] = twin
    for function in functions:
        for name in ("__defaults__", "__kwdefaults__") if id(function) in copies else ():
            setattr(copies[id(function)], name, copy.deepcopy(getattr(function, name), copies))
    for cell in cells:
        for content in _referents(cell):
            copies[id(cell)].cell_contents = copy.deepcopy(content, copies)
    for held in ours:
        vars(copies[id(held)]).update(
            (n, copy.deepcopy(item, copies)) for n, item in contents(held)
        )
    for patch in patches:
        function, owner = (copy.deepcopy(part, copies) for part in (patch.__func__, patch.__self__))
        copies[id(patch)].__setstate__((function, (owner,), {}, None))
    return copy.deepcopy(root, copies)


def _same_view(view: NDArray[Any], new_base: NDArray[Any]) -> dict[int, Any]:
    """Keep a stored `weight.value.T`, or a slice, looking at the weight's own memory."""
    base = view.base
    if base is None or base.dtype != view.dtype or not base.flags.c_contiguous or not view.size:
        return {}
    offset = (view.ctypes.data - base.ctypes.data) // view.itemsize * new_base.itemsize
    strides = [stride // view.itemsize * new_base.itemsize for stride in view.strides]
    return {id(view): np.ndarray(view.shape, new_base.dtype, new_base, offset, strides)}


def _can_be_copied(held: object) -> bool:
    if isinstance(held, _COPYABLE) or type(held).__module__.startswith("numformer."):
        return True
    try:
        copy.deepcopy(held)
    except Exception:  # a module, a lock or an open file
        return False
    return True
