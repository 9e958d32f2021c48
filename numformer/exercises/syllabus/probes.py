"""What is observed of a layer, on the same weights and inputs as our own, and how it is judged.

Only `forward`, `backward` and the Parameters are looked at, so how a layer is written is free.
"""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from numformer.core import Array, Layer, named_layers
from numformer.exercises.catalogue.entry import Builder
from numformer.exercises.syllabus.findings import (
    NEAR,
    ROUGH,
    STAND_IN,
    Finding,
    Kind,
    Seen,
    difference,
    echoes,
    likeness,
    overwrote,
    same_values,
    together,
)
from numformer.gradcheck.cases import Case
from numformer.gradcheck.measure.arrays import as_numbers
from numformer.gradcheck.replay.calling import input_names
from numformer.gradcheck.replay.writes import Lent
from numformer.layers import Dropout
from numformer.support.arguments import copied, is_float, leaves

STEP = 1e-6  # of the finite difference
_COUNT = "the number of gradients returned"


def drawn(label: str, shape: tuple[int, ...]) -> Array:
    """Random numbers that depend on the label alone, so both processes draw the same."""
    return _drawn_once(label, shape).copy()


@cache
def _drawn_once(label: str, shape: tuple[int, ...]) -> Array:
    return _generator(label).uniform(-1, 1, shape)


def _generator(label: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(label.encode()))


@lru_cache(maxsize=1024)
def _example(ours: type, build: Builder, seed: int = 0) -> Case:
    """Only for its inputs, of which a layer is given copies."""
    return build(ours, np.random.default_rng(seed))


@lru_cache(maxsize=1024)
def _input_names(ours: type, build: Builder) -> list[str]:
    example = _example(ours, build)
    return input_names(example.layer.forward, example.inputs)


class _Bench:
    """A layer in float64 with known weights, and the inputs of one example."""

    def __init__(self, ours: Any, build: Builder, cls: Any) -> None:
        self.layer = build(cls, np.random.default_rng(0)).layer
        if not isinstance(self.layer, Layer):
            raise TypeError(f"{cls.__name__} must be a subclass of numformer.Layer")
        self.example = _example(ours, build)
        layers = named_layers(self.layer)[1:]
        self.dropouts = [(path, layer) for path, layer in layers if isinstance(layer, Dropout)]
        self.names = _input_names(ours, build)
        self.floats = [i for i, value in enumerate(self.example.inputs) if is_float(value)]
        self.parameters = dict(self.layer.named_parameters())
        # Gains and biases: vectors that start with one value throughout.
        values = {name: p.value for name, p in self.parameters.items()}
        self.plain = {n: v for n, v in values.items() if v.ndim == 1 and np.all(v == v[:1])}
        for name, parameter in self.parameters.items():
            parameter.value = drawn(name, parameter.value.shape)
        self.changed: list[tuple[str, str]] = []

    def seen(self) -> Seen:
        shapes = {name: str(p.value.shape) for name, p in self.parameters.items()}
        return {"_parameters": shapes, "_changed": self.changed}

    def seed_dropout(self) -> None:
        """Each child then draws the same mask, in whatever order the children are called."""
        for path, layer in self.dropouts:
            if layer.rate:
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
        y = self.layer.forward(*inputs, **options)
        self.changed += lent.written_by("forward")
        return y

    def gradients(self, example: Case) -> Seen:
        """One forward and backward pass. Each `.grad` starts at 1, which must still be there."""
        y = self.forward(example)
        if not is_float(y):
            return {"_unusable": True}
        for parameter in self.parameters.values():
            parameter.grad = np.ones(parameter.value.shape)
        upstream = _upstream(y)
        lent = Lent(
            [
                *self.lent.items(),
                ("the gradient it was given", upstream),
                ("forward's output", y),
            ]
        )
        returned = [leaf for leaf in leaves(backward(self.layer, upstream)) if leaf is not None]
        self.changed += lent.written_by("backward")
        found: Seen = {}
        if self.floats:
            found[_COUNT] = len(returned)
        for i, gradient in zip(self.floats, returned, strict=False):
            found[_of_input(self.names[i])] = copied(gradient)
        found["_echo"] = echoes(returned[0], [upstream]) if returned else False
        return found | {_of_weight(name): p.grad - 1 for name, p in self.parameters.items()}


def without_options(build: Builder) -> Builder:
    """The same example with no masks."""
    return lambda cls, rng: build(cls, rng)._replace(options={})


def for_the_checker(ours: type, build: Builder, cls: Any) -> Case:
    """The example as the probes ran it, so that the report is the same every time."""
    bench = _Bench(ours, build, cls)
    bench.seed_dropout()
    return Case(bench.layer, *copied(bench.example[1:]))


def backward(layer: Any, upstream: Any) -> Any:
    """By this function's name, a traceback shows that forward was over, even if the call fails."""
    return layer.backward(upstream)


def _of_input(name: str) -> str:
    return f"the gradient of `{name}`"


def _of_weight(name: str) -> str:
    return f"what was added to `{name}.grad`"


def _upstream(y: Any) -> Any:
    return drawn("upstream", np.shape(y)) if np.ndim(y) else 1.7


def result(ours: Callable[..., Any], arguments: tuple[Any, ...], function: Any) -> Seen:
    given = copied(arguments)
    names = input_names(ours, [None] * len(given))
    lent = Lent((f"`{name}`", value) for name, value in zip(names, given, strict=True))
    value = function(*given)
    changed = lent.written_by("your function")
    return {"the result": value, "_changed": changed, "_echo": echoes(value, arguments)}


def output(ours: type, build: Builder, cls: Any) -> Seen:
    bench = _Bench(ours, build, cls)
    bench.forward(_example(ours, build, 1))  # a layer is used again and again
    seen = {"the output": copied(bench.forward(bench.example))} | bench.seen()
    seen["_echo"] = echoes(seen["the output"], bench.example.inputs)
    if bench.plain:  # a forward that is right but for its gain or bias is a near miss
        for name, value in bench.plain.items():
            bench.parameters[name].value[...] = value
        plain = bench.forward(bench.example)
        seen["_plain"] = None if echoes(plain, bench.example.inputs) else plain
    return seen


def gradients(ours: type, build: Builder, cls: Any) -> Seen:
    bench = _Bench(ours, build, cls)
    bench.gradients(_example(ours, build, 1))
    seen = bench.gradients(bench.example)
    used = [np.any(parameter.grad != 1) for parameter in bench.parameters.values()]
    seen["_uses_all"] = bool(sum(used) > 0.75 * len(used))  # a key's bias, for one, has no gradient
    seen["_nudged"] = [copied(bench.forward(bench.example, h)) for h in (STEP, -STEP)]
    return seen | bench.seen()


def first_look(ours: type, build: Builder, cls: Any, wanted: Seen) -> Callable[[], bool]:
    """A quick test of whether `cls`, as it is at each call, might pass `output` or `gradients`."""
    bench = _Bench(ours, build, cls)
    labels = [k for k, value in wanted.items() if k[0] != "_" and isinstance(value, np.ndarray)]

    def is_close() -> bool:
        for name, parameter in bench.parameters.items():
            parameter.value = drawn(name, parameter.value.shape)
        if "_nudged" in wanted:
            seen = bench.gradients(bench.example)
        else:
            seen = {"the output": bench.forward(bench.example)}
        gaps = ((np.abs(seen[label] - wanted[label]).max(), wanted[label]) for label in labels)
        return all(gap <= 1e-3 * (1 + np.abs(array).max()) for gap, array in gaps)

    return is_close


def reuse(ours: type, builds: Sequence[Builder], with_backward: bool, cls: Any) -> Seen:
    """The first case's layer, on every case that fits it: when new, and after all the others."""

    def call(bench: _Bench, example: Case) -> Seen:
        if with_backward:
            return bench.gradients(example)
        return {"the output": copied(bench.forward(example))}

    used, fresh = _Bench(ours, builds[0], cls), []
    for build in builds:
        example = _example(ours, build)
        if _kinds(example) == _kinds(used.example):
            with suppress(Exception):  # what a new layer cannot do is no matter for this probe
                fresh.append((example, call(_Bench(ours, builds[0], cls), example)))
    turns = [*fresh, *fresh[-2::-1]]
    return {"_pairs": [[call(used, example), when_new] for example, when_new in turns]}


def _kinds(example: Case) -> list[Any]:
    return [is_float(a) for a in example.inputs] + [
        p.value.shape for p in example.layer.parameters()
    ]


def no_memory(seen: Seen, ours: Seen) -> Finding | None:
    """Unless the solution itself has a memory, as a layer with its own random numbers has."""
    return None if _remembered(ours) else _remembered(seen)


def _remembered(seen: Seen) -> Finding | None:
    for number, (now, when_new) in enumerate(seen["_pairs"], start=1):
        usable = {k: v for k, v in when_new.items() if is_float(v) and np.isfinite(v).all()}
        if finding := same_values(now | {"_changed": ()}, usable):
            return Finding(f"In call {number}, {finding.text}", Kind.STALE)
    return None


def two_outputs(ours: type, builds: Sequence[Builder], cls: Any) -> Seen:
    """Are the outputs of two examples the same, as far as both reach?"""
    benches = [_Bench(ours, build, cls) for build in builds]
    first, second = (np.asarray(bench.forward(bench.example), float) for bench in benches)
    both = tuple(map(slice, np.minimum(first.shape, second.shape)))
    return {"_same": bool(np.allclose(first[both], second[both]))}


def heeded(seen: Seen, ours: Seen) -> Finding | None:
    return None if seen["_same"] == ours["_same"] else Finding("", Kind.IGNORED)


def dtypes(build: Builder, cls: Any) -> Seen:
    layer, inputs, options = build(cls, np.random.default_rng(0))

    def narrow(array: Any) -> Any:
        return array.astype(np.float32) if is_float(array) else array

    y = layer.forward(*map(narrow, inputs), **{name: narrow(a) for name, a in options.items()})
    upstream = np.ones(y.shape, np.float32) if np.ndim(y) else 1.0
    results = {"forward": [y], "backward": leaves(layer.backward(upstream))}
    return {
        stage: any(np.ndim(array) and array.dtype == np.float64 for array in arrays)
        for stage, arrays in results.items()
    }


def kept_float32(seen: Seen, ours: Seen) -> Finding | None:
    for stage in ("forward", "backward"):
        if seen[stage]:
            return Finding(
                f"{stage} turns float32 into float64. That costs no marks, but slows training. "
                "The usual causes are np.sqrt of a plain number (use math.sqrt), and a float64 "
                "array, as np.zeros makes, or a count from NumPy (use .astype(x.dtype), or int)."
            )
    return None


def same_layer(seen: Seen, ours: Seen) -> Finding | None:
    mine, wanted = seen["_parameters"], ours["_parameters"]
    for name in [*wanted, *mine]:
        if mine.get(name) != wanted.get(name):
            should = f"have shape {wanted[name]}" if name in wanted else "not be there"
            return Finding(
                f"The Parameter `{name}` should {should}. Keep those that the starter made."
            )
    findings = {k: difference(k, seen.get(k), ours[k]) for k in ours if not k.startswith("_")}
    if seen.get(_COUNT) == 0:
        findings[_COUNT] = difference("the result of backward", None, wanted)
    for name in wanted:
        label = _of_weight(name)
        if (
            findings.get(label)
            and label in seen
            and not difference("", seen[label] + 1, ours[label])
        ):
            text = f"`{name}.grad` has the right gradient, but lost what it held. Use +=, not =."
            findings[label] = Finding(text, Kind.REPLACED, NEAR)
    for label, finding in findings.items():
        is_a_gradient = "_nudged" in ours and isinstance(ours[label], np.ndarray)
        is_a_guess = seen.get("_echo") and label not in map(_of_weight, wanted)
        if finding and is_a_gradient and not is_a_guess:
            share = ROUGH * likeness(seen.get(label), ours[label]) ** 2
            findings[label] = replace(finding, share=max(finding.share, share))
    # However many Parameters there are, the inputs' gradients are two thirds of a backward pass.
    of_weights = {k: findings.pop(k) for k in map(_of_weight, wanted) if k in findings}
    finding = together(overwrote(seen), [findings, findings, of_weights], ours)
    if finding and ours.get("_plain") is not None:
        plain = difference("", seen.get("_plain"), ours["_plain"])
        if not plain or plain.kind is Kind.FACTOR:
            return replace(finding, share=max(finding.share, NEAR))
    return finding


def own_slope(seen: Seen, ours: Seen) -> Finding | None:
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
    unused = sum(np.allclose(seen[label], 0) for label in labels)
    return STAND_IN if unused > len(labels) / 2 else None
