"""Which short cuts a model's layers allow. Each layer says so itself, in `mixes` and `handles`.

    short cut   what is done                                   what every layer must declare
    "batches"   examples are run together, or on threads       mixes "features" or "positions"
    "padding"   examples of different lengths share a batch    that, and if it mixes positions,
    "cache"     only the newest tokens are run                 the short cut's name in `handles`

Otherwise the model takes the plain way: one forward on all of one example, or of one batch.
"""

import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from typing import Literal
from weakref import WeakSet

from numformer.core import Layer, named_layers, parts
from numformer.support.objects import contents, is_ours

Shortcut = Literal["batches", "padding", "cache"]
_told: WeakSet[type] = WeakSet()


def is_patched(layer: Layer) -> bool:
    """Has a function been put in the place of forward or backward, here or on its class?"""
    cls, own = type(layer), vars(layer)
    if "forward" in own or "backward" in own:
        own = dict(contents(layer))  # which leaves out the watchers of a recording
    return "forward" in own or "backward" in own or (cls.forward, cls.backward) != cls._methods


def is_built_in(layer: Layer) -> bool:
    """Is it one of the library's layers, with the methods that we wrote? No subclass is."""
    return is_ours(type(layer)) and not is_patched(layer)


def own_classes(model: Layer) -> str:
    """For a message: the names of the classes in `model` that are not built in."""
    names = (type(layer).__name__ for _, layer in named_layers(model) if not is_built_in(layer))
    return ", ".join(dict.fromkeys(names))


def mixes_of(layer: Layer) -> str | None:
    """What the layer declares. Its class does not speak for a patched method."""
    return vars(layer).get("mixes") if is_patched(layer) else layer.mixes


def allows(model: Layer, shortcut: Shortcut) -> bool:
    """If a layer that declares nothing stands in the way, the user is told, once for its class."""
    return can_batch(named_layers(model)) and not (
        shortcut != "batches" and obstacle_to(shortcut, model)
    )


def can_batch(layers: Iterable[tuple[str, Layer]]) -> bool:
    """`allows(model, "batches")`, for a caller that has the model's layers at hand."""
    said = [(path, layer, mixes_of(layer)) for path, layer in layers]
    _tell_of([(path, layer) for path, layer, mixes in said if mixes is None])
    return all(mixes in ("features", "positions") for *_, mixes in said)


def obstacle_to(shortcut: Shortcut, model: Layer) -> str | None:
    """In words, the first reason why the model cannot be given padding, or a cache."""
    return next(_obstacles(shortcut, model, "", set()), None)


def _obstacles(shortcut: Shortcut, layer: Layer, path: str, seen: set[int]) -> Iterator[str]:
    mixes = mixes_of(layer)
    if mixes not in ("features", "positions"):
        yield f'{_named(path, layer)} does not declare `mixes = "features"` or `"positions"`'
    elif mixes == "positions" and shortcut not in layer.handles:
        yield f'{_named(path, layer)} mixes positions, and has no "{shortcut}" in its `handles`'
    elif mixes == "positions" and id(layer) in seen:
        yield f"{_named(path, layer)} stands in two places; put `nf.shared(layer)` in the second"
    if id(layer) in seen:
        return
    seen.add(id(layer))
    for name, child in parts(layer):
        if isinstance(child, Layer):
            below = f"{path}.{name}".lstrip(".")
            if mixes == "features" and mixes_of(child) == "positions":
                yield f"{_named(below, child)} mixes positions, but its parent says features"
            # What runs once, as an encoder does, never meets the cache.
            runs_once = name in getattr(layer, "runs_once", ())
            yield from _obstacles("padding" if runs_once else shortcut, child, below, seen)


def _named(path: str, layer: Layer) -> str:
    return f"{type(layer).__name__} at `{path}`" if path else type(layer).__name__


def _tell_of(undeclared: list[tuple[str, Layer]]) -> None:
    new = {type(layer): (path, layer) for path, layer in reversed(undeclared)}
    if new := {cls: place for cls, place in reversed(new.items()) if cls not in _told}:
        _told.update(new)
        patched = any(is_patched(layer) for _, layer in new.values())
        warnings.warn(
            f"the model takes the plain way, with no threads, batches or cache, because of "
            f"{', '.join(_named(*place) for place in new.values())}. Add one line to "
            f"{'the layer itself, as in `layer.mixes = ...`' if patched else 'the class'}: "
            '`mixes = "features"` if it treats each token alone, `mixes = "positions"` if it '
            'treats each example alone, or `mixes = "examples"` if neither, or if it keeps state.',
            stacklevel=_first_caller_outside(),
        )


def _first_caller_outside() -> int:
    """The `stacklevel` of the user's own line."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    return next((n for n, name in enumerate(modules) if not name.startswith("numformer.")), 1)
