"""Watching a model run: what each layer was given and gave, on the way forward and back.

While a recording lasts, every layer has two watchers as attributes, called `forward` and
`backward`. Python finds those before the class's methods, so no layer needs to know.
An intervention is a pair of watchers too.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from numformer.core import Layer, named_layers
from numformer.support.arguments import copied, is_float
from numformer.swap import swapped_attributes

Hook = Callable[["Watcher", tuple[Any, ...], Any], Any]  # is given a call's arguments and options
_ATTACHED = ("forward", "backward", "__getstate__")
_under_way: list[None] = []  # an entry for each `watching`, so that without any, asking is free


@dataclass(eq=False, repr=False)
class Call:
    """One call of a layer's forward, and the backward that answered it. The arrays are copies."""

    path: str
    layer: Layer
    inputs: tuple[Any, ...]
    options: dict[str, Any]  # the keyword arguments
    depth: int  # how many recorded calls were under way
    overlaps: bool  # was an earlier call of this layer still waiting for its backward?
    output: Any = None
    d_output: Any = None  # None until backward has run
    d_inputs: tuple[Any, ...] = ()  # one for each input, with None for ids
    answered: int = 0  # the backward calls count from 1

    def __repr__(self) -> str:
        stage = "forward and backward" if self.answered else "forward only"
        return f"<call of {self.path!r} ({type(self.layer).__name__}), {stage}>"


@dataclass(eq=False, repr=False)
class Recording(Mapping[str, Call]):
    """The latest call of each layer, by its dotted path. The model itself is ""."""

    history: list[Call] = field(default_factory=list)  # every call of the latest pass, in order
    _depth: int = 0
    _answers: Iterator[int] = field(default_factory=lambda: count(1))

    def __getitem__(self, path: str) -> Call:
        for call in reversed(self.history):
            if call.path == path:
                return call
        raise KeyError(
            f"no call of {path!r} was seen; list(calls) gives the paths of those that were"
        )

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(call.path for call in self.history))

    def __len__(self) -> int:
        return len({call.path for call in self.history})

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values())) or "<no calls yet>"

    def _forward(self, watcher: "Watcher", inputs: tuple[Any, ...], options: Any) -> Any:
        path = watcher.path
        if not self._depth:  # a new pass replaces the last, or a long loop would fill the memory
            self.history = [call for call in self.history if not _is_within(call.path, path)]
        overlaps = self._waiting(path) is not None
        call = Call(path, watcher.layer, copied(inputs), copied(options), self._depth, overlaps)
        self.history.append(call)
        output = self._inside(watcher, inputs, options)
        call.output = copied(output)
        return output

    def _backward(self, watcher: "Watcher", d_out: tuple[Any, ...], options: Any) -> Any:
        call = self._waiting(watcher.path)
        if call is None:
            return self._inside(watcher, d_out, options)
        given = copied(d_out or tuple(options.values()) or (1.0,))  # a loss may be given nothing
        call.d_output, call.answered = given[0] if len(given) == 1 else given, next(self._answers)
        returned = self._inside(watcher, d_out, options)
        call.d_inputs = _by_input(copied(returned), call.inputs)
        return returned

    def _waiting(self, path: str) -> Call | None:
        return next((c for c in reversed(self.history) if c.path == path and not c.answered), None)

    def _inside(self, watcher: "Watcher", arguments: tuple[Any, ...], options: Any) -> Any:
        self._depth += 1
        try:
            return watcher.__wrapped__(*arguments, **options)
        finally:
            self._depth -= 1


@contextmanager
def record(model: Layer) -> Iterator[Recording]:
    """Keep every layer's `inputs`, `output`, `d_output` and `d_inputs` while the block runs."""
    if not isinstance(model, Layer):
        raise ValueError(f"record needs a Layer, such as translator.model, not {type(model)}")
    recording = Recording()
    hooks = recording._forward, recording._backward
    with watching([(path, layer, *hooks) for path, layer in named_layers(model)]):
        yield recording


@contextmanager
def watching(
    watched: Iterable[tuple[str, Layer, Hook, Hook]], *, innermost: bool = False
) -> Iterator[None]:
    """Meanwhile each layer's two methods call these hooks in their place.

    `innermost` ones go beneath any recording, which then sees what they have done.
    """
    swaps: list[tuple[object, str, Any]] = []
    for path, layer, *hooks in watched:
        for name, hook in zip(("forward", "backward"), hooks, strict=True):
            owner: object = layer
            place, held = name, vars(layer).get(name)
            while innermost and isinstance(held, Watcher) and not held.is_innermost:
                owner, place, held = held, "hidden", held.hidden
            swaps.append((owner, place, Watcher(path, layer, name, hook, held, innermost)))
        # Copies and pickles ask this for the attributes, and so come out unwatched.
        hidden = {name: held for name, held in vars(layer).items() if name in _ATTACHED}
        state = hidden.get("__getstate__") or partial(_state, layer, hidden)
        swaps.append((layer, "__getstate__", state))
    _under_way.append(None)
    try:
        with swapped_attributes(swaps):
            yield
    finally:
        _under_way.pop()


def is_recorded(model: Layer) -> bool:
    """Is any layer watched? Then whatever would run a replica must run the model itself."""
    layers = named_layers(model) if _under_way else []
    return any(isinstance(vars(layer).get("forward"), Watcher) for _, layer in layers)


class Watcher:
    def __init__(
        self, path: str, layer: Layer, name: str, tell: Hook, hidden: Any, is_innermost: bool
    ) -> None:
        self.path, self.layer, self.name, self.tell = path, layer, name, tell
        self.hidden, self.is_innermost = hidden, is_innermost  # `hidden` stood here before

    @property
    def __wrapped__(self) -> Any:
        """The method behind the watcher. It is looked up afresh, as the class may be swapped."""
        cls = type(self.layer)
        return self.hidden or inspect.getattr_static(cls, self.name).__get__(self.layer, cls)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return self.tell(self, arguments, options)


def _state(layer: Layer, hidden: dict[str, Any]) -> dict[str, Any]:
    return {name: held for name, held in vars(layer).items() if name not in _ATTACHED} | hidden


def _is_within(path: str, parent: str) -> bool:
    return not parent or f"{path}.".startswith(f"{parent}.")


def _by_input(returned: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Backward returns nothing for ids. If the count fits no reading, it is left as it came."""
    one_nested_input = len(inputs) == 1 and isinstance(inputs[0], tuple | list)
    several = isinstance(returned, tuple | list) and not one_nested_input
    gradients = list(returned) if several else [returned] * (returned is not None)
    floats = [position for position, value in enumerate(inputs) if is_float(value)]
    if len(gradients) == len(inputs) or len(gradients) > len(floats):
        return tuple(gradients)
    if len(gradients) < len(floats):  # then a plain number is a setting, and has none
        floats.sort(key=lambda position: isinstance(inputs[position], float))
    return tuple(map(dict(zip(floats, gradients, strict=False)).get, range(len(inputs))))
