"""The check from start to finish: examine, and on failure locate and diagnose."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from numformer.core import Array, Layer, named_layers
from numformer.errors import InputError
from numformer.gradcheck import calling
from numformer.gradcheck.blind_spots import blind_spots
from numformer.gradcheck.diagnose import diagnose
from numformer.gradcheck.evidence import listed
from numformer.gradcheck.examine import UNREPEATABLE, Examination, examine, look_closer
from numformer.gradcheck.locate import Culprit, find_culprits, trace_wiring
from numformer.gradcheck.report import Diagnosis, Report
from numformer.gradcheck.state import random_state_kept, unseeded_generators_seeded
from numformer.gradcheck.trial import Trial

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
    report = _check(layer, inputs, options, seeded=False)
    return (
        _check(layer, inputs, options, seeded=True) if UNREPEATABLE in report.problems else report
    )


def assert_gradients(layer: Layer, /, *inputs: Any, **options: Any) -> None:
    """`check_gradients` for a test: a failure raises AssertionError, with the whole report."""
    __tracebackhide__ = True  # pytest then points at the test, not at this function
    report = check_gradients(layer, *inputs, **options)
    if not report.passed:
        raise AssertionError(str(report))


def _check(layer: Layer, inputs: Sequence[Any], options: Mapping[str, Any], seeded: bool) -> Report:
    rng = np.random.default_rng(_SEED)
    with _contained((layer, inputs, options), seeded):
        trial = Trial(layer, inputs, options)
        trial.move_parameters(rng)
        result = examine(trial, rng)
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
    return replace(report, rows=rows, _sweep=partial(_sweep, result, seeded))


@contextmanager
def _contained(root: object, seeded: bool) -> Iterator[None]:
    with random_state_kept(root), unseeded_generators_seeded(seeded), np.errstate(all="ignore"):
        yield


def _variations(result: Examination, rng: np.random.Generator) -> Iterator[tuple[str, Examination]]:
    """Further examinations of a layer that passed, each with a note for if it should fail."""
    trial = result.trial
    checked = [tensor.name for tensor in result.first.gradients if tensor.parameter is None]

    def attempt(prepare: Callable[[Trial], object]) -> Examination:
        variant = trial.fresh_copy()
        with suppress(Exception):  # a layer may refuse inputs that the user never gave it
            prepare(variant)
            outcome = examine(variant, rng, quick=True)
            if outcome.failures:
                return outcome
        return result

    if not all(layer.training for _, layer in named_layers(trial.layer)):
        note = "The layer was in eval mode, and passed in it. This report is for training mode."
        yield note, attempt(lambda variant: variant.layer.train())
    if any(comparison.on_kink.any() for comparison in result.comparisons):
        note = "The inputs lie on a kink, where there is no slope, so they were moved a little."
        yield note, attempt(lambda variant: variant.move_inputs(checked, rng))

    def use_once(variant: Trial) -> None:
        earlier = trial.fresh_copy()
        earlier.move_inputs(checked, rng)
        variant.layer.forward(*earlier.current_inputs(), **earlier.options)
        variant.layer.backward(*calling.copied(trial.arguments))

    note = "The first pass is right, and this is the second: something is left over between calls."
    yield note, attempt(use_once)


def _investigate(result: Examination, rng: np.random.Generator) -> Report:
    """Say where the mistake is and what it looks like."""
    culprits = find_culprits(result, rng)
    by_class: dict[type, list[Culprit]] = {}
    for culprit in culprits:
        by_class.setdefault(type(culprit.examination.trial.layer), []).append(culprit)
    problems, places = _problems(result, ""), []
    diagnoses: list[Diagnosis] = []
    for cls, group in by_class.items():  # six instances of one wrong class are one mistake
        path, failed = group[0].path, group[0].examination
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
        type(result.trial.layer).__name__,
        False,
        problems=tuple(problems),
        location=" ".join(places).strip() or None,
        culprits=tuple(culprit.path for culprit in culprits if culprit.path),
        diagnoses=tuple(diagnoses),
    )


def _problems(result: Examination, prefix: str) -> list[str]:
    problems = [f"{change} in place." for change in result.first.modified]
    return [prefix + problem for problem in [*problems, result.obstacle] if problem]


def _sweep(result: Examination, seeded: bool, name: str) -> tuple[Array, Array]:
    """Step sizes, and the relative error of a central difference at each, for one gradient."""
    comparison = next(c for c in result.comparisons if c.tensor.name == name)
    direction = np.random.default_rng(_SEED).standard_normal(comparison.hand.shape)
    claimed = float(np.vdot(direction, comparison.hand))
    steps = np.logspace(-13, -1, 37)
    with _contained(result.trial.layer, seeded):
        slopes = np.array([comparison.differences.central(..., direction, h) for h in steps])
        return steps, np.abs(slopes - claimed) / np.maximum(np.abs(slopes), abs(claimed))
