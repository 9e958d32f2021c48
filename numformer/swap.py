"""Changing a built model: swapping its layers, for good or for a while, and replicating it."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np

from numformer.core import AnyLayer, Layer, named_layers
from numformer.support.objects import deep_copy

_LIBRARY = ("numformer.layers.", "numformer.model.", "numformer.optim.")


def swap_layers(root: Layer, old: type[Layer], new: type[Layer]) -> list[str]:
    """Make every `old` layer in `root` run the methods of `new`; return their dotted paths.

    The change is made in place. `new.__init__` is not called: each layer keeps the Parameters,
    children and settings that it has, so `new` must know them by the same attribute names.
    """
    swapped = []
    for name, layer in named_layers(root):
        if isinstance(layer, old):
            layer.__class__ = new
            swapped.append(name)
    return swapped


@contextmanager
def swapped_attributes(swaps: Iterable[tuple[object, str, Any]]) -> Iterator[None]:
    """Meanwhile, for each (owner, name, value), `owner.name` is `value`."""
    with ExitStack() as undo:
        for owner, name, value in list(swaps):
            attributes = vars(owner)
            if name in attributes:
                undo.callback(attributes.update, {name: attributes[name]})
            else:
                undo.callback(attributes.pop, name, None)
            attributes[name] = value
        yield


def in_eval_mode(*roots: object) -> AbstractContextManager[None]:
    """Meanwhile, dropout is off. Afterwards each layer has the mode that it had."""
    layers = (pair[1] for root in roots if isinstance(root, Layer) for pair in named_layers(root))
    return swapped_attributes((layer, "training", False) for layer in layers)


def replicate(model: AnyLayer, *, share_gradients: bool = False) -> AnyLayer:
    """A copy with the very same weight arrays, which remembers its own activations.

    Two threads can then run forward and backward at once, each on its own replica.
    """
    stand_ins: dict[int, Any] = {}
    for parameter in model.parameters():
        value, grad = parameter.value, parameter.grad
        stand_ins[id(value)] = value
        if share_gradients:
            stand_ins[id(parameter)], stand_ins[id(grad)] = parameter, grad
        else:
            stand_ins[id(grad)] = np.zeros(grad.shape, grad.dtype)
    return deep_copy(model, stand_ins)


def is_library_class(cls: type) -> bool:
    """Is this one of our layers or optimisers, with the methods that we wrote? No subclass is."""
    return cls.__module__.startswith(_LIBRARY) and all(
        getattr(method, "__globals__", {}).get("__name__") == cls.__module__
        and method.__qualname__ == f"{cls.__name__}.{name}"
        for name, method in vars(cls).items()
        if name in ("forward", "backward", "update")
    )


def own_classes(model: Layer) -> str:
    """For a message: the names of the classes in `model` that are not the library's."""
    classes = dict.fromkeys(type(layer) for _, layer in named_layers(model))
    return ", ".join(cls.__name__ for cls in classes if not is_library_class(cls))
