"""Finding what someone's code works with, besides its arguments: numbers, functions and globals."""

import dis
import inspect
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, NamedTuple

import numpy as np

from numformer.core import Parameter
from numformer.support.objects import (
    BOOKKEEPING,
    contents,
    is_foreign,
    is_holder,
    is_ours,
    reachable,
)

_NUMBERS = (np.ndarray, np.number, float, int, NoneType)
_ABSENT = ...  # a global that is yet to be assigned; unlike an object(), it survives copying
Namespace = dict[str, Any] | type  # a module's globals, or a class


class Place(NamedTuple):
    """Where a value is kept: `holder.key`, `holder[key]`, or the cell of a closure."""

    holder: Any
    key: Any
    value: Any

    def put(self, value: Any) -> None:
        if isinstance(self.holder, dict | list):
            self.holder[self.key] = value
        elif isinstance(self.holder, CellType):
            self.holder.cell_contents = value
        elif not isinstance(self.holder, tuple):
            object.__setattr__(self.holder, self.key, value)


def numbers_held(roots: list[Any]) -> dict[str, Place]:
    """Every array, number, None and Parameter below `roots`, by its shortest dotted path."""
    found: dict[str, Place] = {}
    waiting, prefixes = deque(("", root) for root in roots), {}
    keyed: list[tuple[str, Place]] = []  # by a layer, as in `grads[layer]`: these take its path
    while waiting or keyed:
        if waiting:
            prefix, holder = waiting.popleft()
            if id(holder) in prefixes:
                continue
            prefixes[id(holder)] = prefix
            if isinstance(holder, MethodType | partial):
                inside = holder.__self__ if isinstance(holder, MethodType) else holder.keywords
                waiting.append((prefix, inside))
            places = [(prefix, place) for place in _places_in(holder)]
            keyed += [each for each in places if is_holder(each[1].key)]
            named = [(f"{prefix}{p.key}", p) for _, p in places if not is_holder(p.key)]
        else:
            prefix, place = keyed.pop(0)
            named = [(prefix + prefixes.get(id(place.key), "key")[:-1], place)]
        for path, place in named:
            if isinstance(place.value, MethodType | FunctionType | partial):
                waiting.append((prefix, place.value))
            elif not isinstance(place.value, (*_NUMBERS, Parameter)):
                waiting.append((f"{path}.", place.value))
            elif not (isinstance(place.value, np.ndarray) and is_ours(type(place.holder))):
                while path in found:  # two closures, say, that use one name for two things
                    path += "'"
                found[path] = place
    return found


def _places_in(holder: Any) -> Iterator[Place]:
    if isinstance(holder, FunctionType):
        for name, cell in zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True):
            with suppress(ValueError):  # a cell can be empty
                yield Place(cell, name, cell.cell_contents)
        names = holder.__code__.co_varnames[: holder.__code__.co_argcount]
        for name, value in zip(names[::-1], (holder.__defaults__ or ())[::-1], strict=False):
            if isinstance(value, np.ndarray):
                yield Place((), name, value)
    for key, value in contents(holder):
        if key not in BOOKKEEPING or key == "training":
            yield Place(holder, key, value)


def own_functions(root: object) -> list[FunctionType]:
    """The user's functions that `root` may run: its own, its classes', and those that they name."""
    found: dict[FunctionType, None] = {}
    waiting, seen = reachable(root), set()
    while waiting:
        held = waiting.pop()
        if id(held) in seen:
            continue
        seen.add(id(held))
        if isinstance(held, staticmethod | classmethod):
            waiting.append(held.__func__)
        elif isinstance(held, type):
            members = (m for cls in held.__mro__ if _is_own(cls) for m in vars(cls).values())
            waiting += members
        elif is_holder(held):
            waiting.append(type(held))
        elif isinstance(held, FunctionType) and _is_own(held):
            found[held] = None
            named = [module[name] for module, name in _named_by(held)]
            waiting += reachable([n for n in named if _is_near(n, held)] + [held])
    return list(found)


def named_globals(root: object) -> list[Any]:
    return [module[name] for f in own_functions(root) for module, name in _named_by(f)]


def _module(thing: object) -> str:
    return str(getattr(thing, "__name__" if isinstance(thing, ModuleType) else "__module__", ""))


def _package(thing: object) -> str:
    return _module(thing).partition(".")[0]


def _is_own(thing: object) -> bool:
    package = _package(thing)
    if package == "numformer":
        return _module(thing).startswith("numformer.exercises.catalogue")
    return package == "__main__" or not is_foreign(package)


def _is_near(thing: object, user: FunctionType) -> bool:
    """Keep out of other installed packages, which have thousands of functions."""
    file = getattr(sys.modules.get(_package(thing)), "__file__", None) or ""
    return _package(thing) == _package(user) or "site-packages" not in file


def _named_by(function: FunctionType) -> Iterator[tuple[dict[str, Any], str]]:
    """Each global that it names, with its module's globals: `W`, and also `settings.W`."""
    for name in _names(function.__code__, "_GLOBAL"):
        if (value := function.__globals__.get(name, _ABSENT)) is not _ABSENT:
            yield function.__globals__, name
        if isinstance(value, ModuleType) and _is_own(value) and _is_near(value, function):
            attributes = _names(function.__code__, ("_ATTR", "_METHOD"))
            yield from ((vars(value), each) for each in attributes if each in vars(value))


@lru_cache(maxsize=1024)
def _names(code: CodeType, operations: str | tuple[str, ...]) -> list[str]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname.endswith(operations)]
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return names + [name for each in inner for name in _names(each, operations)]


def _on_classes(root: object, functions: list[FunctionType]) -> Iterator[tuple[type, str]]:
    """The data that classes hold for the code: `Config.W`, or a `self.W` that is the class's."""
    attributes = dict.fromkeys(name for f in functions for name in _names(f.__code__, "_ATTR"))
    named = [module[n] for f in functions for module, n in _named_by(f) if _is_near(module[n], f)]
    classes = [type(held) for held in reachable([root, named]) if is_holder(held)]
    classes += [held for held in named if isinstance(held, type) and not issubclass(held, Enum)]
    for cls in filter(_is_own, dict.fromkeys(base for each in classes for base in each.__mro__)):
        inherited = (name for base in filter(_is_own, cls.__mro__) for name in vars(base))
        yield from ((cls, n) for n in inherited if n in attributes and not n.startswith("__"))


def globals_used(root: object) -> tuple[list[Namespace], list[dict[str, Any]]]:
    """Each module and class with data that `root`'s code names, and that data."""
    functions = own_functions(root)
    places: list[tuple[Namespace, str]] = [each for f in functions for each in _named_by(f)]
    places += [(f.__globals__, n) for f in functions for n in _names(f.__code__, "STORE_GLOBAL")]
    namespaces: dict[int, Namespace] = {}
    used: dict[int, dict[str, Any]] = {}
    for namespace, name in [*places, *_on_classes(root, functions)]:
        own = (namespace if isinstance(namespace, dict) else vars(namespace)).get(name, _ABSENT)
        value = own if isinstance(namespace, dict) else inspect.getattr_static(namespace, name)
        is_helper = is_holder(value) and not hasattr(type(value), "__get__")
        if is_helper or value is _ABSENT or isinstance(value, (*_NUMBERS, list, tuple, dict)):
            namespaces[id(namespace)] = namespace
            used.setdefault(id(namespace), {})[name] = own
    return list(namespaces.values()), list(used.values())


@contextmanager
def standing_in(namespaces: list[Namespace], copies: list[dict[str, Any]]) -> Iterator[None]:
    """Meanwhile the code sees these copies of its globals, and what it assigns goes into them."""

    def exchange() -> None:
        for namespace, copy in zip(namespaces, copies, strict=True):
            for name, value in copy.items():
                if isinstance(namespace, dict):
                    copy[name] = namespace.pop(name, _ABSENT)
                    namespace |= {} if value is _ABSENT else {name: value}
                else:
                    copy[name] = vars(namespace).get(name, _ABSENT)
                    setattr(namespace, name, value)
                    if value is _ABSENT:  # it is inherited, until `type(self).calls += 1`
                        delattr(namespace, name)

    exchange()
    try:
        yield
    finally:
        exchange()
