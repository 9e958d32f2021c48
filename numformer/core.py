"""Parameters and layers: the two ideas that everything else is built from.

Axis letters, used in every shape comment of the library:

    B  sentences in the batch       D  width of the model (d_model)
    S  source positions             F  width inside the feed-forward network (d_ff)
    T  target positions             H  attention heads
    Q  query positions              d  width of one head, D / H
    K  key positions                V  tokens in the vocabulary
    N  rows, once all leading axes are flattened into one

The gradient of the loss with respect to `x` is called `d_x`, and has the shape of `x`.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from numformer.support.checks import check_shapes

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | None
AnyLayer = TypeVar("AnyLayer", bound="Layer")


class Parameter:
    """An array that training changes (`value`), and the loss's gradient for it (`grad`)."""

    def __init__(self, array: ArrayLike) -> None:
        value = np.array(array, order="C")
        self.value: Array = value if value.dtype.kind == "f" else value.astype(float)
        self.grad: Array = np.zeros(self.value.shape, self.value.dtype)

    def __repr__(self) -> str:
        return f"Parameter(shape={self.value.shape}, dtype={self.value.dtype})"


class Layer:
    """One step of a computation, which also knows its own derivative.

    A subclass writes `forward` and `backward`, and holds its Parameters and child layers as
    attributes, or in lists. Everything else here finds them by looking at those attributes.
    """

    training: bool = True
    _remembered: tuple[Any, ...] | None = None

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """Compute the output. Masks and other options are keyword-only."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def backward(self, *d_out: Any, **options: Any) -> Any:
        """Add into each `Parameter.grad`, and return one gradient per floating-point input."""
        raise NotImplementedError(f"{type(self).__name__} has no backward method")

    def remember(self, *values: Any) -> None:
        """Keep what `backward` will need. Plain attributes work too, without the safety net."""
        self._remembered = values

    def recall(self) -> tuple[Any, ...]:
        """Hand back what `forward` remembered, once, so that its memory can be freed."""
        values, self._remembered = self._remembered, None
        if values is None:
            raise RuntimeError(
                f"{type(self).__name__}.backward has no forward of its own. Call forward once "
                "before each backward, and give each place in a model its own layer instance."
            )
        return values

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """Every Parameter with its dotted path. A tied one is listed once, by its first name."""
        return [(name, part) for name, part in walk(self) if isinstance(part, Parameter)]

    def parameters(self) -> list[Parameter]:
        """Every Parameter, once: what an optimiser is given."""
        return [parameter for _, parameter in self.named_parameters()]

    def zero_grad(self) -> None:
        """Clear the gradients, which `backward` only ever adds to."""
        for parameter in self.parameters():
            parameter.grad.fill(0)

    def train(self: AnyLayer, training: bool = True) -> AnyLayer:
        """Turn dropout on, here and in every layer below."""
        for _, layer in named_layers(self):
            layer.training = training
        return self

    def eval(self: AnyLayer) -> AnyLayer:
        """Turn dropout off, here and in every layer below."""
        return self.train(False)

    def state_dict(self) -> dict[str, Array]:
        """A copy of every Parameter's value, by name."""
        return {name: parameter.value.copy() for name, parameter in self.named_parameters()}

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Copy values into the existing Parameters. If any does not fit, none is changed."""
        parameters = dict(self.named_parameters())
        check_shapes(state, {name: p.value.shape for name, p in parameters.items()})
        for name, parameter in parameters.items():
            parameter.value[...] = state[name]

    def astype(self: AnyLayer, dtype: DTypeLike) -> AnyLayer:
        """An independent copy whose Parameters have this dtype. Tied ones stay tied."""
        twin = copy.deepcopy(self)
        for parameter in twin.parameters():
            parameter.value = parameter.value.astype(dtype)
            parameter.grad = parameter.grad.astype(dtype)
        return twin

    def __repr__(self) -> str:
        return "\n".join(_tree(self, "", set()))


def parts(layer: Layer) -> Iterator[tuple[str, Layer | Parameter]]:
    """The Parameters and child layers that `layer` holds directly."""

    def search(name: str, held: object) -> Iterator[tuple[str, Layer | Parameter]]:
        if isinstance(held, Layer | Parameter):
            yield name, held
        elif isinstance(held, list | tuple | dict):
            for key, item in held.items() if isinstance(held, dict) else enumerate(held):
                yield from search(f"{name}.{key}", item)

    for name, held in vars(layer).items():
        if name != "_remembered":
            yield from search(name, held)


def walk(root: Layer) -> Iterator[tuple[str, Layer | Parameter]]:
    """Everything below `root`, depth first, each object once, with its dotted path."""
    seen = {id(root)}

    def visit(layer: Layer, prefix: str) -> Iterator[tuple[str, Layer | Parameter]]:
        for name, part in parts(layer):
            if id(part) not in seen:
                seen.add(id(part))
                yield prefix + name, part
                if isinstance(part, Layer):
                    yield from visit(part, f"{prefix}{name}.")

    return visit(root, "")


def named_layers(root: Layer) -> list[tuple[str, Layer]]:
    """`root`, under the name "", and every layer below it. Parents come before children."""
    return [("", root)] + [(name, part) for name, part in walk(root) if isinstance(part, Layer)]


def _tree(layer: Layer, label: str, seen: set[int]) -> Iterator[str]:
    """One line for `layer`, then an indented tree of its children."""
    seen.add(id(layer))
    own = []
    for name, part in parts(layer):
        if isinstance(part, Parameter):
            shape = "x".join(map(str, part.value.shape)) or "scalar"
            own.append(f"{name} {shape}{' tied' if id(part) in seen else ''}")
            seen.add(id(part))
    count = sum(parameter.value.size for parameter in layer.parameters())
    line = label + type(layer).__name__ + (f"({', '.join(own)})" if own else "")
    yield f"{line}  [{count:,} parameters]" if count else line
    for name, part in parts(layer):
        if isinstance(part, Layer) and id(part) not in seen:
            yield from ("  " + below for below in _tree(part, f"{name}: ", seen))
