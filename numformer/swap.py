"""Changing a built model: swapping its layers, for good or for a while, and replicating it."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace, UnionType
from typing import Any

import numpy as np

from numformer.core import AnyLayer, Frozen, Layer, Parameter, named_layers
from numformer.support.objects import deep_copy

_LIBRARY = ("numformer.layers.", "numformer.model.", "numformer.optim.")
_ABSENT = object()


def swap_layers(root: Layer, old: type[Layer], new: type[Layer]) -> list[str]:
    """Make every `old` layer in `root` run the methods of `new`; return their dotted paths.

    The change is made in place. `new.__init__` is not called: each layer keeps the Parameters,
    children and settings that it has, so `new` must know them by the same attribute names.
    """
    if not (isinstance(old, type | UnionType | tuple) and isinstance(new, type)):
        raise ValueError("give two classes, not instances, as in swap_layers(model, ReLU, Tanh)")
    holder: Any = root if isinstance(root, Layer) else SimpleNamespace(**vars(root))  # a Translator
    found = {path: layer for path, layer in named_layers(holder) if isinstance(layer, old)}
    if not found:
        warnings.warn(f"nothing was swapped: there is no {old} here", stacklevel=2)
    for layer in found.values():
        if is_library_class(type(layer)) and "weights" in vars(layer):
            vars(layer)["weights"] = None  # attention's, from a pass that `new` did not make
        layer.__class__ = new
    return list(found)


@contextmanager
def swapped_attributes(swaps: Iterable[tuple[object, str, Any]]) -> Iterator[None]:
    """Meanwhile, for each (owner, name, value), `owner.name` is `value`, until someone sets it."""
    made = [(vars(owner), name, vars(owner).get(name, _ABSENT), new) for owner, name, new in swaps]
    for attributes, name, _, new in made:
        attributes[name] = new
    try:
        yield
    finally:
        for attributes, name, old, new in reversed(made):
            if attributes.get(name) is new:
                attributes[name] = old
                if old is _ABSENT:
                    del attributes[name]


@contextmanager
def in_eval_mode(root: Layer) -> Iterator[None]:
    """Meanwhile, dropout is off. Afterwards each layer has the mode that it had."""
    modes = [(layer, layer.training) for _, layer in named_layers(root)]
    root.eval()
    try:
        yield
    finally:
        if modes[0][1]:
            root.train()  # a subclass may switch more than `training`
        for layer, training in modes:
            layer.training = training


def replicate(model: AnyLayer, *, share_gradients: bool = False) -> AnyLayer:
    """A copy with the very same weight arrays, which remembers its own activations.

    Two threads can then run forward and backward at once, each on its own replica.
    """

    def shared(held: object) -> list[tuple[object, object]]:
        if not isinstance(held, Parameter):
            return [(held, held), (held.value, held.value)] if isinstance(held, Frozen) else []
        if share_gradients:
            return [(held, held), (held.value, held.value), (held.grad, held.grad)]
        return [(held.value, held.value), (held.grad, np.zeros(held.grad.shape, held.grad.dtype))]

    return deep_copy(model, shared, share_logs=True)


def is_library_class(cls: type) -> bool:
    """Is this one of our layers or optimisers, with the methods that we wrote? No subclass is."""
    return cls.__module__.startswith(_LIBRARY) and all(
        getattr(method, "__globals__", {}).get("__name__") == base.__module__
        and method.__qualname__ == f"{base.__name__}.{name}"
        for base in cls.__mro__
        for name, method in vars(base).items()
        if name in ("forward", "backward", "update")
    )


def own_classes(model: Layer) -> str:
    """For a message: the names of the classes in `model` that are not the library's."""
    classes = dict.fromkeys(type(layer) for _, layer in named_layers(model))
    return ", ".join(cls.__name__ for cls in classes if not is_library_class(cls))
