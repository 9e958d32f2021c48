"""Changing a built model: swapping its layers, and making copies that share its weights."""

import copy
from typing import Any

from numformer.core import AnyLayer, Layer, Parameter, named_layers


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


def replicate(model: AnyLayer, *, share_gradients: bool = False) -> AnyLayer:
    """A copy with the very same weight arrays, which remembers its own activations.

    Two threads can then run forward and backward at once, each on its own replica.
    """
    # deepcopy looks each object up in this table first, and takes what it finds as the copy.
    copies: dict[int, Any] = {}
    for parameter in model.parameters():
        twin = parameter
        if not share_gradients:
            twin = Parameter(parameter.value)
            twin.value = parameter.value
        copies[id(parameter)] = twin
    return copy.deepcopy(model, copies)
