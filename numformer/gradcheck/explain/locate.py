"""Finding the mistake in a layer that has children: in one child, or in the wiring between them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from numformer.core import Array, named_layers
from numformer.gradcheck.measure.comparison import Comparison
from numformer.gradcheck.measure.gradients import Measurement, look_closer, measure_gradients
from numformer.gradcheck.replay import calling
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Tensor
from numformer.intervening import intervene
from numformer.recording import Call, record
from numformer.support.arguments import accepts, copied, is_float, leaves


@dataclass
class Wiring:
    """What passed between a layer and its children, all of which are right."""

    calls: list[Call]
    reused: list[str] = field(default_factory=list)  # children whose calls spoil one another
    skipped: list[str] = field(default_factory=list)  # children whose backward was not called
    wrong: list[Comparison] = field(default_factory=list)  # gradients handed on, earliest first


@dataclass
class Culprit:
    """An innermost wrong layer. Its `path` is "" if it is the one that the user asked about."""

    path: str
    measurement: Measurement
    wiring: Wiring | None = None


@contextmanager
def _watched(replay: Replay, *ways: AbstractContextManager[Any]) -> Iterator[list[Any]]:
    """Make one pass inside these `with` blocks. Meanwhile, every other pass is inside them too."""
    unwatched = replay.snapshot
    unwatched.restore()
    try:
        with ExitStack() as stack:
            entered = [stack.enter_context(way) for way in ways]
            replay.freeze()  # with the watchers on
            with suppress(Exception):  # the measurement has reported it already
                replay.run()
            replay.snapshot.forget_unchanged()
            yield entered
    finally:
        replay.snapshot = unwatched
        unwatched.restore()


def _calls_of(replay: Replay) -> list[Call]:
    """The calls that the layer made to its children, but not theirs."""
    with _watched(replay, record(replay.layer)) as (recording,):
        return [call for call in recording.history if call.path and call.depth == 1]


def find_culprits(result: Measurement, rng: np.random.Generator, path: str = "") -> list[Culprit]:
    """Check each child alone, on the inputs that it really got, and descend into the wrong ones."""
    replay = result.replay
    if not (replay.is_strict and named_layers(replay.layer)[1:] and hasattr(replay, "upstream")):
        return [Culprit(path, result)]  # no children, or forward itself failed
    calls = _calls_of(replay)
    wiring = Wiring(calls) if calls else None
    culprits: dict[str, list[Culprit]] = {}
    for call in calls:
        if call.path not in culprits:
            child = Replay(call.layer, call.inputs, call.options)
            alone = measure_gradients(child, rng, quick=True)
            # A child that cannot be run alone may just have its own way of being called.
            same_crash = alone.exception is not None and repr(alone.exception) == repr(
                result.exception
            )
            if alone.failures or alone.first.modified or same_crash or _child_crashed(alone):
                below = f"{path}.{call.path}" if path else call.path
                culprits[call.path] = find_culprits(alone, rng, below)
    if culprits:
        return [culprit for found in culprits.values() for culprit in found]
    return [Culprit(path, result, wiring)]


def _child_crashed(alone: Measurement) -> bool:
    """Did the child's backward raise from within, rather than refuse our way of calling it?"""
    replay = alone.replay
    if isinstance(alone.exception, calling.Unusable | None) or replay.stage != "backward":
        return False
    return len(replay.outputs) == 1 and accepts(replay.layer.backward, len(replay.arguments))


def trace_wiring(result: Measurement, rng: np.random.Generator) -> Wiring:
    """Check the gradient that each child is handed, by nudging that child's output."""
    replay = result.replay
    wiring = Wiring(_calls_of(replay))
    paths = [call.path for call in wiring.calls]
    traceable = [c for c in wiring.calls if paths.count(c.path) == 1 and _gave_array(c)]
    if result.failures:
        unanswered = [call for call in traceable if not call.answered]
        answered = sorted((c for c in traceable if c.answered), key=lambda c: c.answered)
        wiring.skipped = _skipped(result, unanswered, rng)
        wiring.wrong = _wrong_wires(replay, answered, rng)
    for path in dict.fromkeys(paths):
        calls = [call for call in wiring.calls if call.path == path]
        if len(calls) > 1 and any(c.overlaps for c in calls) and _forgets(calls[0], calls[1], rng):
            wiring.reused.append(path)
    return wiring


def _gave_array(call: Call) -> bool:
    output = call.output
    return isinstance(output, np.ndarray) and is_float(output) and output.size > 0


def _wrong_wires(replay: Replay, calls: list[Call], rng: np.random.Generator) -> list[Comparison]:
    """The first few children to be handed a wrong gradient. Later ones only inherit the mistake."""
    wrong: list[Comparison] = []
    for call in calls:
        if len(wrong) < 3:
            nudge = Tensor(f"{call.path}.backward", np.zeros(call.output.shape), is_wire=True)
            with _watched(replay, intervene(call.layer, {"": partial(np.add, nudge.value)})):
                comparison = Comparison(replay, nudge, leaves(call.d_output)[0], rng)
                comparison.measure_sample(9)
                if comparison.verdict == "wrong":
                    look_closer([comparison])
                    wrong.append(comparison)
    return wrong


def _skipped(result: Measurement, calls: list[Call], rng: np.random.Generator) -> list[str]:
    """The children whose backward is never called, if that alone accounts for the failure.

    It need not: a parent may do a child's part itself. So give forward the same flaw, by letting
    changes go round those children or stop at them, and see whether the two passes then agree.
    """
    for group in [[call] for call in calls] + [calls] * (len(calls) > 1):
        for flaw in (_bypassed, _frozen):
            with _watched(result.replay, *map(flaw, group)):
                failures = result.failures[:6]
                again = [Comparison(result.replay, c.tensor, c.given, rng) for c in failures]
                for comparison in again:
                    comparison.measure_sample(6)
                if all(comparison.verdict in ("ok", "zero") for comparison in again):
                    return [call.path for call in group]
    return []


def _frozen(call: Call) -> AbstractContextManager[None]:
    return intervene(call.layer, {"": lambda _: call.output})


@contextmanager
def _bypassed(call: Call) -> Iterator[None]:
    def bypass(output: Array) -> Array:
        inputs = now[""].inputs
        same_shape = inputs and np.shape(inputs[0]) == output.shape
        return call.output + (inputs[0] - call.inputs[0]) if same_shape else output

    with record(call.layer) as now, intervene(call.layer, {"": bypass}):
        yield


def _forgets(first: Call, second: Call, rng: np.random.Generator) -> bool:
    """Does a second forward call, with its backward, spoil the backward of the first?"""
    replay = Replay(first.layer, first.inputs, first.options)
    alone = measure_gradients(replay, rng, quick=True).first.gradients

    def interrupt() -> None:
        output = replay.layer.forward(*copied(second.inputs), **second.options)
        replay.layer.backward(calling.random_upstream(output, rng))
        replay.layer.zero_grad()

    with suppress(Exception):
        after = replay.run(between=interrupt).gradients
        return not all(np.allclose(after[tensor], alone[tensor], atol=0) for tensor in alone)
    return bool(alone)
