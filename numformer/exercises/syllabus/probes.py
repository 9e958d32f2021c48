"""The probes that every layer gets, on the same weights and inputs as our own version.

Only `forward`, `backward` and the Parameters are looked at, so how a layer is written is free.
"""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from numformer.core import Array, Layer, named_layers
from numformer.exercises.catalogue.entry import Builder
from numformer.exercises.syllabus.exercise import BACKWARD, FORWARD, RESULT, STYLE, Judge, Probe
from numformer.exercises.syllabus.findings import (
    STAND_IN,
    Finding,
    Seen,
    difference,
    overwrote,
    same_values,
)
from numformer.gradcheck.cases import Case
from numformer.gradcheck.measure.arrays import as_numbers
from numformer.gradcheck.replay.calling import input_names
from numformer.gradcheck.replay.writes import Lent
from numformer.layers import Dropout
from numformer.support.arguments import copied, is_float, leaves

STEP = 1e-6  # of the finite difference
_COUNT = "the number of gradients returned"


def on(
    ours: type, claim: str, build: Builder, advice: str = "", *, edge: bool = False
) -> list[Probe]:
    """The probes of one example. An `edge` is one where a wrong forward may give NaN."""
    name = ours.__name__
    forward, backward, dtypes = (
        partial(observe, ours, build) for observe in (_forward, _backward, _dtypes)
    )
    probes = [
        Probe(name, FORWARD, claim, forward, _same_layer, advice, build),
        Probe(
            name, BACKWARD, claim, backward, _same_layer, "", build, None if edge else _own_slope
        ),
    ]
    return probes if edge else [*probes, Probe(name, STYLE, claim, dtypes, _kept_float32)]


def calling(
    ours: Callable[..., Any],
    claim: str,
    arguments: tuple[Any, ...],
    advice: str = "",
    *,
    part: str = RESULT,
    judge: Judge = same_values,
) -> Probe:
    """The probe of one call of a plain function."""

    def observe(function: Any) -> Seen:
        given = copied(arguments)
        names = input_names(ours, [None] * len(given))
        lent = Lent((f"`{name}`", value) for name, value in zip(names, given, strict=True))
        result = function(*given)
        return {"the result": result, "_changed": lent.written_by("your function")}

    return Probe(ours.__name__, part, claim, observe, judge, advice)


def drawn(label: str, shape: tuple[int, ...]) -> Array:
    """Random numbers that depend on the label alone, so both processes draw the same."""
    return _generator(label).uniform(-1, 1, shape)


def _generator(label: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(label.encode()))


class _Bench:
    """A layer in float64 with known weights, and the inputs of one example."""

    def __init__(self, ours: Any, build: Builder, cls: Any) -> None:
        self.layer = build(cls, np.random.default_rng(0)).layer
        if not isinstance(self.layer, Layer):
            raise TypeError(f"{cls.__name__} must be a subclass of numformer.Layer")
        self.example, self.other = (build(ours, np.random.default_rng(seed)) for seed in (0, 1))
        self.names = input_names(self.example.layer.forward, self.example.inputs)
        self.floats = [i for i, value in enumerate(self.example.inputs) if is_float(value)]
        self.parameters = dict(self.layer.named_parameters())
        for name, parameter in self.parameters.items():
            parameter.value = drawn(name, parameter.value.shape)
        self.changed: list[tuple[str, str]] = []

    def seen(self) -> Seen:
        shapes = {name: str(p.value.shape) for name, p in self.parameters.items()}
        return {"_parameters": shapes, "_changed": self.changed}

    def seed_dropout(self) -> None:
        """Each child then draws the same mask, in whatever order the children are called."""
        for path, layer in named_layers(self.layer)[1:]:
            if isinstance(layer, Dropout):
                layer.rng = _generator(path)

    def forward(self, example: Case, nudge: float = 0.0) -> Any:
        """With a `nudge`, every input and Parameter is first moved along a known direction."""
        self.seed_dropout()
        inputs, options = list(copied(example.inputs)), copied(example.options)
        if nudge:
            for i in self.floats:
                inputs[i] += nudge * drawn(_of_input(self.names[i]), inputs[i].shape)
            for name, parameter in self.parameters.items():
                shape = parameter.value.shape
                parameter.value[...] = drawn(name, shape) + nudge * drawn(_of_weight(name), shape)
        given = dict(zip(self.names, inputs, strict=True)) | options
        self.lent = {f"its input `{name}`": value for name, value in given.items()}
        self.lent |= {f"`{name}.value`": p.value for name, p in self.parameters.items()}
        lent = Lent(self.lent.items())
        output = self.layer.forward(*inputs, **options)
        self.changed += lent.written_by("forward")
        return output

    def gradients(self, example: Case) -> Seen:
        """One forward and backward pass. Each `.grad` starts at 1, which must still be there."""
        output = self.forward(example)
        if not is_float(output):
            return {"_unusable": True}
        for parameter in self.parameters.values():
            parameter.grad = np.ones(parameter.value.shape)
        upstream = _upstream(output)
        lent = Lent(
            [
                *self.lent.items(),
                ("the gradient it was given", upstream),
                ("forward's output", output),
            ]
        )
        returned = [leaf for leaf in leaves(backward(self.layer, upstream)) if leaf is not None]
        self.changed += lent.written_by("backward")
        found: Seen = {}
        if self.floats:
            found[_COUNT] = len(returned)
        for i, gradient in zip(self.floats, returned, strict=False):
            found[_of_input(self.names[i])] = copied(gradient)
        return found | {_of_weight(name): p.grad - 1 for name, p in self.parameters.items()}


def for_the_checker(ours: type, build: Builder, cls: Any) -> Case:
    """The example as the probes ran it, so that the report is the same every time."""
    bench = _Bench(ours, build, cls)
    bench.seed_dropout()
    return bench.example._replace(layer=bench.layer)


def backward(layer: Any, upstream: Any) -> Any:
    """By this function's name, a traceback shows that forward was over, even if the call fails."""
    return layer.backward(upstream)


def _of_input(name: str) -> str:
    return f"the gradient of `{name}`"


def _of_weight(name: str) -> str:
    return f"what was added to `{name}.grad`"


def _upstream(output: Any) -> Any:
    return drawn("upstream", np.shape(output)) if np.ndim(output) else 1.7


def _forward(ours: type, build: Builder, cls: Any) -> Seen:
    bench = _Bench(ours, build, cls)
    bench.forward(bench.other)  # a layer is used again and again, so it must keep nothing stale
    return {"the output": bench.forward(bench.example)} | bench.seen()


def _backward(ours: type, build: Builder, cls: Any) -> Seen:
    bench = _Bench(ours, build, cls)
    elsewhere = bench.gradients(bench.other)
    seen = bench.gradients(bench.example)
    seen["_nudged"] = [copied(bench.forward(bench.example, h)) for h in (STEP, -STEP)]
    return seen | bench.seen() | {"_elsewhere": elsewhere}


def _dtypes(ours: type, build: Builder, cls: Any) -> Seen:
    layer, inputs, options = build(cls, np.random.default_rng(0))
    output = layer.forward(*[a.astype(np.float32) if is_float(a) else a for a in inputs], **options)
    upstream = np.ones(output.shape, np.float32) if np.ndim(output) else 1.0
    results = {"forward": [output], "backward": leaves(layer.backward(upstream))}
    return {
        stage: any(np.ndim(array) and array.dtype == np.float64 for array in arrays)
        for stage, arrays in results.items()
    }


def _kept_float32(seen: Seen, ours: Seen) -> Finding | None:
    for stage in ("forward", "backward"):
        if seen[stage]:
            return Finding(
                f"{stage} turns float32 into float64. That costs no marks, but slows training. "
                "The usual causes are np.sqrt of a plain number (use math.sqrt), and a float64 "
                "array or an integer count from NumPy (use .astype(x.dtype), or int)."
            )
    return None


def _same_layer(seen: Seen, ours: Seen) -> Finding | None:
    mine, wanted = seen["_parameters"], ours["_parameters"]
    for name in [*wanted, *mine]:
        if mine.get(name) != wanted.get(name):
            should = f"have shape {wanted[name]}" if name in wanted else "not be there"
            return Finding(
                f"The Parameter `{name}` should {should}. Keep those that the starter made."
            )
    if seen.get(_COUNT) == 0 and not overwrote(seen):
        return difference("the result of backward", None, wanted)
    return same_values(seen, ours)


def _own_slope(seen: Seen, ours: Seen) -> Finding | None:
    """Is this backward the derivative of the student's own forward, wrong though that is?"""
    above, below = map(as_numbers, seen["_nudged"])
    if seen.get("_unusable") or above is None or above.shape != np.shape(ours["_nudged"][0]):
        return STAND_IN
    if not np.isfinite(above).all():
        return STAND_IN
    if finding := overwrote(seen, by="backward"):
        return finding
    labels = [label for label, value in ours.items() if isinstance(value, np.ndarray)]
    if any(np.shape(seen.get(label, ())) != ours[label].shape for label in labels):
        return Finding("A gradient is missing, or has the wrong shape.")
    terms = [np.vdot(seen[label], drawn(label, ours[label].shape)) for label in labels]
    slope = np.sum(_upstream(above) * (above - below)) / (2 * STEP)
    if not abs(sum(terms) - slope) <= 1e-6 * np.abs(terms).sum() + 1e-8:
        return Finding("It is neither the right gradient nor the gradient of your own forward.")

    # `return x` has an easy derivative. It earns nothing, so the forward must be a real attempt.
    def constant(notes: Seen) -> bool:
        return all(np.allclose(notes[label], notes["_elsewhere"][label]) for label in labels)

    first = seen[labels[0]]
    passed_on = first.shape == above.shape and np.allclose(first, _upstream(above))
    unused = sum(np.allclose(seen[label], 0) for label in labels)
    if (constant(seen) and (passed_on or not constant(ours))) or unused > len(labels) / 2:
        return STAND_IN
    return None
