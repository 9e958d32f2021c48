"""Listening in on the calls between a layer and its children."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from numformer.core import Layer, named_layers
from numformer.gradcheck.replay import calling
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.rewind import Snapshot


@dataclass(eq=False)
class Call:
    """One forward call from the layer to a child, and the backward call that answered it."""

    path: str
    child: Layer
    inputs: tuple[Any, ...]
    options: dict[str, Any]
    output: Any = None
    d_out: tuple[Any, ...] | None = None
    d_in: Any = None


class Tap:
    """Listens to the calls that a layer makes to its children, though not to theirs."""

    # With no __dict__, a Snapshot does not look inside, and so does not wind the tap back.
    __slots__ = ("answered", "calls", "changes", "depth", "overlapped", "recording")

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.answered: list[Call] = []  # in the order of the backward calls
        self.overlapped: set[str] = set()  # called again while a backward was still owed
        self.changes: dict[str, Callable[..., Any]] = {}  # (inputs, output) -> a child's new output
        self.depth, self.recording = 0, False

    def record(self, replay: Replay) -> list[Call]:
        self.recording = True
        with suppress(Exception):  # the measurement has reported it already
            replay.run()
        self.recording = False
        replay.snapshot.forget_unchanged()
        return self.calls

    def attach(self, path: str, child: Layer) -> None:
        real_forward, real_backward = child.forward, child.backward

        def forward(*inputs: Any, **options: Any) -> Any:
            if self.depth or not self.recording:
                output = self._inside(real_forward, inputs, options)
                return self.changes[path](inputs, output) if path in self.changes else output
            if self._waiting(path):
                self.overlapped.add(path)
            call = Call(path, child, calling.copied(inputs), calling.copied(options))
            output = self._inside(real_forward, inputs, options)
            call.output = calling.copied(output)
            self.calls.append(call)
            return output

        def backward(*d_out: Any, **options: Any) -> Any:
            if self.depth or not self.recording or not self._waiting(path):
                return self._inside(real_backward, d_out, options)
            call = self._waiting(path)[-1]
            call.d_out = calling.copied(d_out or tuple(options.values()))
            self.answered.append(call)
            d_in = self._inside(real_backward, d_out, options)
            call.d_in = calling.copied(d_in)
            return d_in

        vars(child).update(forward=forward, backward=backward)

    def _waiting(self, path: str) -> list[Call]:
        return [call for call in self.calls if call.path == path and call.d_out is None]

    def _inside(self, method: Callable[..., Any], inputs: Any, options: Any) -> Any:
        self.depth += 1
        try:
            return method(*inputs, **options)
        finally:
            self.depth -= 1


@contextmanager
def tapped(replay: Replay) -> Iterator[Tap]:
    untapped, tap = replay.snapshot, Tap()
    untapped.restore()
    for path, child in named_layers(replay.layer)[1:]:
        tap.attach(path, child)
    replay.snapshot = Snapshot((replay.layer, replay.options))
    try:
        yield tap
    finally:
        replay.snapshot = untapped
        untapped.restore()
