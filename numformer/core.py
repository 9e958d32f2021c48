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

import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from numformer import memory
from numformer.state import load_state_dict, note_what_is_built, noting_what_is_built, state_dict
from numformer.support.objects import BOOKKEEPING, contents, deep_copy, is_holder, is_ours

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | None
AnyLayer = TypeVar("AnyLayer", bound="Layer")
MIXES = ("features", "positions", "examples")
_HOLD_NOTHING = {bool, int, float, type(None), np.ndarray, np.random.Generator}
_SEVERAL_PASSES = (
    "Run the other pass inside `with nf.forward_only():`. If it needs a backward too, run it on "
    "a twin from `nf.shared(layer)`."
)


class Parameter:
    """An array that training changes (`value`), and the loss's gradient for it (`grad`)."""

    frozen = False  # `nf.freeze` sets this
    made_at = 0  # shows when an optimiser is too old to know it

    def __init__(self, array: ArrayLike) -> None:
        value = np.array(array, order="C")
        self.value: Array = value if value.dtype.kind == "f" else value.astype(float)
        self.grad: Array = np.zeros(self.value.shape, self.value.dtype)
        self.made_at = memory.next_moment()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.value.shape}, dtype={self.value.dtype})"


class Layer:
    """One step of a computation, which also knows its own derivative.

    A subclass writes `forward` and `backward`, and holds its Parameters and child layers as
    attributes, or in lists, dicts or helper objects. Everything else here finds them there.
    It may declare these, which "Your own layer, your own model" explains:

    - `mixes`: "features" if it treats each token alone, "positions" if it treats each example
      alone, and "examples" otherwise, or if it keeps state.
    - `handles`: "padding", "cache" or both, for a layer that mixes positions.
    - `extra_loss`: a term that forward adds to the loss, and whose gradient backward includes.
    - `state_names` and `scratch_names`: the attributes that are always saved, and never saved.
    """

    mixes: str | None = None
    handles: tuple[str, ...] = ()
    runs_once: tuple[str, ...] = ()  # children that need no cache, such as an encoder
    extra_loss: float = 0.0
    state_names: tuple[str, ...] = ()
    scratch_names: tuple[str, ...] = ()
    training: bool = True

    _remembered: tuple[Any, ...] | None = None
    _output_shape: tuple[int, ...] | None = None
    _stamp: memory.Stamp | None = None  # of what is remembered
    _finished: int | None = None  # when a whole model's forward ended; -1 if it had a cache
    _as_loaded = False  # it is in eval mode because it was loaded, and not by anyone's choice
    _built: Mapping[str, Any] = {}  # see state.py
    _methods: tuple[Any, ...] = ()  # the forward and backward that the declarations are about
    _is_loss = False

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """Compute the output. Masks and other options are keyword-only."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def backward(self, *d_out: Any, **options: Any) -> Any:
        """Add into each `Parameter.grad`, and return one gradient per floating-point input."""
        raise NotImplementedError(f"{type(self).__name__} has no backward method")

    def remember(self, *values: Any, shape: tuple[int, ...] | None = None) -> None:
        """Keep what `backward` will need. Plain attributes work too, without the safety net.

        `shape` is the output's, for a backward that checks its gradient and has no other source.
        """
        if memory.is_remembering():
            stamp = memory.new_stamp(replaced=self._stamp)
            self.__dict__.update(_remembered=values, _output_shape=shape, _stamp=stamp)

    def recall(self) -> tuple[Any, ...]:
        """Hand back what `forward` remembered, once, so that its memory can be freed."""
        values, stamp = self._remembered, self._stamp
        if values is None or stamp is None:
            raise RuntimeError(
                f"{_described(self)}: backward has no forward of its own. Call forward once before "
                "each backward, outside `nf.forward_only()`. If you intervene, keep both in the "
                "same `nf.intervene` block. To use one layer in two places, put `nf.shared(layer)` "
                "in the second: it has the same weights, and its own memory."
            )
        if memory.is_too_new(stamp, self._is_loss):
            raise RuntimeError(
                f"{_described(self)} ran forward again after the pass that the loss is about, so "
                f"its backward would give a wrong gradient. {_SEVERAL_PASSES}"
            )
        self.__dict__.update(_remembered=None, _stamp=None)
        return values

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """Every Parameter that is not frozen, with its dotted path. A tied one is listed once."""
        return [(name, weight) for name, weight in named_weights(self) if not weight.frozen]

    def parameters(self) -> list[Parameter]:
        """Every Parameter that is not frozen, once: what an optimiser is given."""
        return [parameter for _, parameter in self.named_parameters()]

    def zero_grad(self) -> None:
        """Clear the gradients, which `backward` only ever adds to."""
        for parameter in self.parameters():
            parameter.grad.fill(0)

    def total_extra_loss(self) -> float:
        """The sum of `extra_loss`, here and in every layer below."""
        return float(sum(layer.extra_loss for _, layer in named_layers(self)))

    def train(self: AnyLayer, training: bool = True) -> AnyLayer:
        """Turn dropout on, here and in every layer below."""
        for _, layer in named_layers(self):
            layer.training = training
            vars(layer).pop("_as_loaded", None)
        return self

    def eval(self: AnyLayer) -> AnyLayer:
        """Turn dropout off, here and in every layer below."""
        return self.train(False)

    def state_dict(self) -> dict[str, Array]:
        """A copy of the whole model, by dotted path: every weight, frozen or not, and all state."""
        return state_dict(named_layers(self), _values(self))

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Copy in what `state_dict` gave. If anything does not fit, nothing changes."""
        load_state_dict(named_layers(self), _values(self), state)

    def astype(self: AnyLayer, dtype: DTypeLike) -> AnyLayer:
        """An independent copy whose Parameters have this dtype. Tied ones stay tied."""

        def converted(held: object) -> list[tuple[Array, Array]]:
            attributes = vars(held).values() if isinstance(held, Parameter) else ()
            return [(a, a.astype(dtype)) for a in attributes if isinstance(a, np.ndarray)]

        return deep_copy(self, converted)

    def __call__(self, *inputs: Any, **options: Any) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is no function: write layer.forward(x)")

    def __repr__(self) -> str:
        return "\n".join(_tree(self, "", set()))

    def __setattr__(self, name: str, value: Any) -> None:
        if not memory.is_remembering() and (name in self.scratch_names or not is_ours(type(self))):
            memory.note_assignment(self, name)  # for all else, our layers use `remember`
        object.__setattr__(self, name, value)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _check_declarations(cls)
        # A declaration is about a forward and a backward, so it ends where they are replaced.
        for name, default in [("mixes", None), ("handles", ())]:
            nearest = next(b for b in cls.__mro__ if {name, "forward", "backward"} & {*vars(b)})
            if name not in vars(nearest):
                setattr(cls, name, default)
        cls._methods, cls._is_loss = (cls.forward, cls.backward), _needs_no_gradient(cls.backward)
        for name in {"__init__", "__post_init__"} & {*vars(cls)}:
            setattr(cls, name, noting_what_is_built(vars(cls)[name]))

    def __post_init__(self) -> None:
        """A dataclass calls this in place of an `__init__` of its own."""
        note_what_is_built(self)


def parts(layer: Layer) -> list[tuple[str, Layer | Parameter]]:
    """The Parameters and child layers that `layer` holds directly."""
    found: list[tuple[str, Layer | Parameter]] = []
    holders: list[tuple[str, object]] = [("", layer)]
    seen: set[int] = set()
    for prefix, holder in holders:  # which grows meanwhile
        _search(prefix, holder, found, holders, seen)
    return found


def _search(
    prefix: str, held: object, found: list[Any], holders: list[Any], seen: set[int]
) -> None:
    for key, item in contents(held):
        if type(item) in _HOLD_NOTHING:
            continue
        if isinstance(item, (Layer, Parameter)):
            found.append((f"{prefix}{key}", item))
        elif key not in BOOKKEEPING and id(item) not in seen:
            seen.add(id(item))
            if is_holder(item):  # last, so that what is also held directly has that name
                holders.append((f"{prefix}{key}.", item))
            else:
                _search(f"{prefix}{key}.", item, found, holders, seen)


def walk(root: Layer) -> list[tuple[str, Layer | Parameter]]:
    """Everything below `root`, depth first, each object once, with its dotted path."""
    found: list[tuple[str, Layer | Parameter]] = []
    seen = {id(root)}

    def visit(layer: Layer, prefix: str) -> None:
        for name, part in parts(layer):
            if id(part) not in seen:
                seen.add(id(part))
                found.append((prefix + name, part))
                if isinstance(part, Layer):
                    visit(part, f"{prefix}{name}.")

    visit(root, "")
    return found


def named_layers(root: Layer) -> list[tuple[str, Layer]]:
    """`root`, under the name "", and every layer below it. Parents come before children."""
    return [("", root)] + [(name, part) for name, part in walk(root) if isinstance(part, Layer)]


def named_weights(root: Layer) -> list[tuple[str, Parameter]]:
    """Every Parameter, frozen or not, with its dotted path. A tied one is listed once."""
    return [(name, part) for name, part in walk(root) if isinstance(part, Parameter)]


def mark_forward(model: Layer, output: Array, cache: object = None) -> None:
    """At the end of a whole model's forward, so that its backward can notice a later one."""
    if memory.is_remembering():
        vars(model)["_finished"] = -1 if cache is not None else memory.next_moment()
        memory.note_output(output)


def mark_loss(loss: Layer, logits: Array) -> None:
    """At the end of a loss's forward, so that backward can notice logits of an earlier pass."""
    if memory.is_remembering() and loss._stamp:
        vars(loss)["_stamp"] = memory.backdated(loss._stamp, logits)


def check_no_later_forward(model: Layer) -> None:
    """At the start of a whole model's backward: every layer must still hold the model's pass."""
    finished = vars(model).pop("_finished", None)
    if finished == -1:
        raise RuntimeError(
            "a forward with `cache=` has no backward, since the gradient could not reach the "
            "earlier tokens. Run forward on the whole text, without a cache."
        )
    if finished and finished < memory.clock.replaced_at:  # or there is no need to look
        for path, layer in named_layers(model)[1:]:
            if layer._stamp and layer._stamp[0] > finished:
                raise RuntimeError(
                    f"{type(layer).__name__} at `{path}` ran forward again after the "
                    f"{type(model).__name__} did, so its backward would give a wrong gradient. "
                    + _SEVERAL_PASSES
                )


def _values(root: Layer) -> dict[str, Array]:
    return {name: weight.value for name, weight in named_weights(root)}


def _described(layer: Layer) -> str:
    """For an error: its class, and its path in the outermost layer whose method is running."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    for owner in (frame.f_locals.get("self") for frame in reversed(frames)):
        for path, found in named_layers(owner)[1:] if isinstance(owner, Layer) else ():
            if found is layer:
                return f"{type(layer).__name__} at `{path}`"
    return type(layer).__name__


def _needs_no_gradient(backward: Any) -> bool:
    """True for a loss, whose backward can be called with no argument."""
    arguments = inspect.signature(backward).parameters if inspect.isfunction(backward) else {}
    return sum(argument.default is argument.empty for argument in arguments.values()) == 1  # self


def _check_declarations(cls: type[Layer]) -> None:
    if cls.mixes not in (None, *MIXES):
        raise ValueError(f"{cls.__name__}.mixes must be one of {MIXES}, not {cls.mixes!r}")
    if not set(cls.handles) <= {"padding", "cache"}:
        raise ValueError(
            f'{cls.__name__}.handles must be a tuple such as ("padding", "cache"), '
            f"not {cls.handles!r}"
        )


def _tree(layer: Layer, label: str, seen: set[int]) -> Iterator[str]:
    """One line for `layer`, then an indented tree of its children."""
    seen.add(id(layer))
    own = []
    for name, part in parts(layer):
        if isinstance(part, Parameter):
            shape = "x".join(map(str, part.value.shape)) or "scalar"
            tied, frozen = " tied" if id(part) in seen else "", " frozen" if part.frozen else ""
            own.append(f"{name} {shape}{tied}{frozen}")
            seen.add(id(part))
    count = sum(parameter.value.size for parameter in layer.parameters())
    line = label + type(layer).__name__ + (f"({', '.join(own)})" if own else "")
    yield f"{line}  [{count:,} parameters]" if count else line
    for name, part in parts(layer):
        if isinstance(part, Layer) and id(part) not in seen:
            yield from ("  " + below for below in _tree(part, f"{name}: ", seen))
