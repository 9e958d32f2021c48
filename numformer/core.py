"""Parameters and layers: the two ideas that everything else is built from.

Axis letters, used in every shape comment of the library:

    B  sentences in the batch       D  width of the model (d_model)
    S  source positions             F  width inside the feed-forward network (d_ff)
    T  target positions             H  attention heads
    Q  query positions              d  width of one head, D / H
    K  key positions                V  tokens in the vocabulary
    G  heads of keys and values     C  classes
    N  rows, once all leading axes are flattened into one

The gradient of the loss with respect to `x` is called `d_x`, and has the shape of `x`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from numformer.support.checks import check_shapes
from numformer.support.objects import contents, deep_copy, is_holder

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | None
AnyLayer = TypeVar("AnyLayer", bound="Layer")
PASSING = ("training", "_remembered", "_output_shape")  # attributes that are no part of a layer
_HOLD_NOTHING = (float, int, type(None), np.ndarray)


class Parameter:
    """An array that training changes (`value`), and the loss's gradient for it (`grad`)."""

    def __init__(self, array: ArrayLike) -> None:
        value = np.array(array, order="C")
        self.value: Array = value if value.dtype.kind == "f" else value.astype(float)
        self.grad: Array = np.zeros(self.value.shape, self.value.dtype)

    def __repr__(self) -> str:
        return f"Parameter(shape={self.value.shape}, dtype={self.value.dtype})"


class Frozen:
    """A weight that training leaves alone. It has a `value`, and no gradient."""

    def __init__(self, value: Array) -> None:
        self.value = value


class Layer:
    """One step of a computation, which also knows its own derivative.

    A subclass writes `forward` and `backward`, and holds its Parameters and child layers as
    attributes, or in lists, dicts or helper objects. Everything else here finds them there.
    """

    training: bool = True
    _remembered: tuple[Any, ...] | None = None
    _output_shape: tuple[int, ...] | None = None

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """Compute the output. Masks and other options are keyword-only."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def backward(self, *d_out: Any, **options: Any) -> Any:
        """Add into each `Parameter.grad`, and return one gradient per floating-point input."""
        raise NotImplementedError(f"{type(self).__name__} has no backward method")

    def __call__(self, *inputs: Any, **options: Any) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is no function: write layer.forward(x)")

    def remember(self, *values: Any, shape: tuple[int, ...] | None = None) -> None:
        """Keep what `backward` will need. Plain attributes work too, without the safety net.

        `shape` is the output's, for a backward that checks its gradient and has no other source.
        """
        self._remembered, self._output_shape = values, shape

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

        def converted(held: object) -> list[tuple[Array, Array]]:
            arrays = [held.value, held.grad] if isinstance(held, Parameter) else []
            arrays += [held.value] if isinstance(held, Frozen) else []
            return [(array, array.astype(dtype)) for array in arrays]

        return deep_copy(self, converted)

    def __repr__(self) -> str:
        return "\n".join(_tree(self, "", set()))


def parts(layer: Layer) -> list[tuple[str, Layer | Parameter]]:
    """The Parameters and child layers that `layer` holds directly."""
    found: list[tuple[str, Layer | Parameter]] = []
    holders: list[tuple[str, object]] = [("", layer)]
    seen = set()

    def search(prefix: str, held: object) -> None:
        for key, item in contents(held):
            if isinstance(item, (Layer, Parameter)):
                found.append((f"{prefix}{key}", item))
            elif (
                key != "_remembered"
                and not isinstance(item, _HOLD_NOTHING)
                and id(item) not in seen
            ):
                seen.add(id(item))
                if is_holder(item):  # last, so that what is also held directly has that name
                    holders.append((f"{prefix}{key}.", item))
                else:
                    search(f"{prefix}{key}.", item)

    for prefix, holder in holders:
        search(prefix, holder)
    return found


def walk(root: Layer) -> list[tuple[str, Layer | Parameter]]:
    """Everything below `root`, depth first, each object once, with its dotted path."""
    found: dict[int, tuple[str, Layer | Parameter]] = {}

    def visit(layer: Layer, prefix: str) -> None:
        for name, part in parts(layer):
            if part is not root and id(part) not in found:
                found[id(part)] = (prefix + name, part)
                if isinstance(part, Layer):
                    visit(part, f"{prefix}{name}.")

    visit(root, "")
    return list(found.values())


def named_layers(root: Layer) -> list[tuple[str, Layer]]:
    """`root`, under the name "", and every layer below it. Parents come before children."""
    return [("", root)] + [(name, part) for name, part in walk(root) if isinstance(part, Layer)]


def named_weights(root: Layer) -> list[tuple[str, Parameter | Frozen]]:
    """The Parameters, and then the frozen weights. A tied one is listed once."""
    frozen: dict[Frozen, str] = {}
    for path, layer in named_layers(root):
        for name, held in vars(layer).items():
            if isinstance(held, Frozen):
                frozen.setdefault(held, f"{path}.{name}".lstrip("."))
    return [*root.named_parameters(), *((name, held) for held, name in frozen.items())]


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
