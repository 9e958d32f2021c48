"""The check from start to finish: measure, and on failure locate and diagnose."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from numformer.core import Array, Layer, named_layers
from numformer.gradcheck.explain.blind_spots import blind_spots
from numformer.gradcheck.explain.diagnose import diagnose
from numformer.gradcheck.explain.evidence import Diagnosis, listed
from numformer.gradcheck.explain.locate import Culprit, find_culprits, trace_wiring
from numformer.gradcheck.measure.gradients import (
    Measurement,
    look_closer,
    measure_gradients,
)
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.rewind import random_state_kept, unseeded_generators_seeded
from numformer.gradcheck.report import Report
from numformer.support.arguments import copied
from numformer.support.errors import InputError

_SEED = 2718281828  # fixed, so that a report can be reproduced, and unlikely to be the user's own


def check_gradients(layer: Layer, /, *inputs: Any, **options: Any) -> Report:
    """Compare `layer.backward` with finite differences of `layer.forward(*inputs, **options)`.

    The work is done in float64 on a copy: the layer, the inputs and all random generators are left
    as they were. Print the report to read it, or ask for its `.passed`.
    """
    if not isinstance(layer, Layer):
        found = f"the class {layer.__name__}" if isinstance(layer, type) else type(layer).__name__
        raise InputError(
            f"check_gradients needs an instance of a Layer subclass, not {found}. "
            "For a plain function there is check_function."
        )
    return _check(layer, inputs, options, seeded=False)


def assert_gradients(layer: Layer, /, *inputs: Any, **options: Any) -> None:
    """`check_gradients` for a test: a failure raises AssertionError, with the whole report."""
    __tracebackhide__ = True  # pytest then points at the test, not at this function
    report = check_gradients(layer, *inputs, **options)
    if not report.passed:
        raise AssertionError(str(report))


def _check(layer: Layer, inputs: Sequence[Any], options: Mapping[str, Any], seeded: bool) -> Report:
    rng = np.random.default_rng(_SEED)
    with _contained((layer, inputs, options), seeded):
        replay = Replay(layer, inputs, options)
        replay.move_parameters(rng)
        result = measure_gradients(replay, rng)
        circumstance: list[str] = []
        for note, variation in _variations(result, rng) if result.passed else []:
            if not variation.passed:
                result, circumstance = variation, [note]
                break
        if result.passed:
            report = Report(type(layer).__name__, True, notes=tuple(blind_spots(result)))
        else:
            report = replace(_investigate(result, rng), notes=tuple(circumstance))
        rows = tuple(comparison.row() for comparison in result.comparisons)
    if not (result.repeatable or seeded):
        return _check(layer, inputs, options, seeded=True)
    return replace(report, rows=rows, _sweep=partial(_sweep, result, seeded))


@contextmanager
def _contained(root: object, seeded: bool) -> Iterator[None]:
    with random_state_kept(root), unseeded_generators_seeded(seeded), np.errstate(all="ignore"):
        yield


def _variations(result: Measurement, rng: np.random.Generator) -> Iterator[tuple[str, Measurement]]:
    """Further measurements of a layer that passed, each with a note for if it should fail."""
    replay = result.replay
    checked = [tensor.name for tensor in result.first.gradients if tensor.parameter is None]

    def attempt(prepare: Callable[[Replay], object]) -> Measurement:
        variant = replay.fresh_copy()
        with suppress(Exception):  # a layer may refuse inputs that the user never gave it
            prepare(variant)
            outcome = measure_gradients(variant, rng, quick=True)
            if outcome.failures:
                return outcome
        return result

    if not all(layer.training for _, layer in named_layers(replay.layer)):
        note = "The layer was in eval mode, and passed in it. This report is for training mode."
        yield note, attempt(lambda variant: variant.layer.train())
    if any(comparison.on_kink.any() for comparison in result.comparisons):
        note = "The inputs lie on a kink, where there is no slope, so they were moved a little."
        yield note, attempt(lambda variant: variant.move_inputs(checked, rng))

    def use_once(variant: Replay) -> None:
        earlier = replay.fresh_copy()
        earlier.move_inputs(checked, rng)
        variant.layer.forward(*earlier.current_inputs(), **earlier.options)
        variant.layer.backward(*copied(replay.arguments))

    note = "The first pass is right, and this is the second: something is left over between calls."
    yield note, attempt(use_once)


def _investigate(result: Measurement, rng: np.random.Generator) -> Report:
    """Say where the mistake is and what it looks like."""
    culprits = find_culprits(result, rng)
    by_class: dict[type, list[Culprit]] = {}
    for culprit in culprits:
        by_class.setdefault(type(culprit.measurement.replay.layer), []).append(culprit)
    problems, places = _problems(result, ""), []
    diagnoses: list[Diagnosis] = []
    for cls, group in by_class.items():  # six instances of one wrong class are one mistake
        path, failed = group[0].path, group[0].measurement
        look_closer(failed.failures)
        wiring = trace_wiring(failed, rng) if group[0].wiring else None
        place = ""
        if path:
            place = f"{listed([culprit.path for culprit in group])} ({cls.__name__}) "
            place += f"{'fails' if len(group) == 1 else 'fail'} when checked alone. "
            problems += _problems(failed, f"in `{path}`, ") if not result.obstacle else []
        if wiring:
            place += f"The children of {cls.__name__} are right, and its own wiring is not. "
            if wiring.wrong:
                place += f"The first wrong gradient is handed to `{wiring.wrong[0].tensor.name}`."
        places.append(place.strip())
        for diagnosis in diagnose(failed, wiring):
            prefix = f"(in {cls.__name__}) " if path else ""
            diagnoses.append(Diagnosis(diagnosis.kind, prefix + diagnosis.text))
    return Report(
        type(result.replay.layer).__name__,
        False,
        problems=tuple(problems),
        location=" ".join(places).strip() or None,
        culprits=tuple(culprit.path for culprit in culprits if culprit.path),
        diagnoses=tuple(diagnoses),
    )


def _problems(result: Measurement, prefix: str) -> list[str]:
    problems = [f"{who} changed {what} in place." for who, what in result.first.modified]
    return [prefix + problem for problem in [*problems, result.obstacle] if problem]


def _sweep(result: Measurement, seeded: bool, name: str) -> tuple[Array, Array]:
    """Step sizes, and the relative error of a central difference at each, for one gradient."""
    comparison = next(c for c in result.comparisons if c.tensor.name == name)
    direction = np.random.default_rng(_SEED).standard_normal(comparison.hand.shape)
    claimed = float(np.vdot(direction, comparison.hand))
    steps = np.logspace(-13, -1, 37)
    with _contained(result.replay.layer, seeded):
        slopes = np.array([comparison.differences.central(..., direction, h) for h in steps])
        return steps, np.abs(slopes - claimed) / np.maximum(np.abs(slopes), abs(claimed))
