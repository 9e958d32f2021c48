"""The check from start to finish: measure, and on failure locate and diagnose."""

import builtins
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from numformer.core import Array, named_layers
from numformer.gradcheck.declarations import false_declarations
from numformer.gradcheck.explain.blind_spots import blind_spots
from numformer.gradcheck.explain.diagnose import Explanation
from numformer.gradcheck.explain.locate import Culprit, find_culprits, trace_wiring
from numformer.gradcheck.explain.sentences import Diagnosis
from numformer.gradcheck.measure.gradients import Measurement, look_closer, measure_gradients
from numformer.gradcheck.replay import whole_numbers
from numformer.gradcheck.replay.calling import parameters_of
from numformer.gradcheck.replay.inner_loss import LOSS_INSIDE, has_a_loss_inside
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Plan, Unrepeatable, Unusable
from numformer.gradcheck.replay.rewind import random_state_kept, unseeded_generators_seeded
from numformer.gradcheck.replay.weights import move_off_start
from numformer.gradcheck.report import Report
from numformer.support.arguments import copied
from numformer.support.errors import InputError, listed
from numformer.support.objects import is_holder, reachable

_SEED = 2718281828  # fixed, so that a report can be reproduced, and unlikely to be the user's own


def check_gradients(layer: Any, /, *inputs: Any, **options: Any) -> Report:
    """Compare `layer.backward` with finite differences of `layer.forward(*inputs, **options)`.

    `layer` is any object. The work is done in float64 on a copy: the layer, the inputs and all
    random generators are left as they were. Print the report to read it, or ask for its `.passed`.

    Three options are the checker's own, unless forward has a parameter of that name.
    `methods=("fprop", "bprop")` names the two methods. Where what the report assumed is not what
    was meant, `pairing={"W": "dW", "mask": None}` says which array is whose gradient, and
    `backward_gets=("d_output[0]", "output[1]", "x", "self.probs")` lists backward's arguments.
    """
    if isinstance(layer, type) or not is_holder(layer):
        found = f"the class {layer.__name__}" if isinstance(layer, type) else type(layer).__name__
        raise InputError(
            "check_gradients needs an instance of a Layer, or another object with forward and "
            f"backward, not {found}. For a plain function there is check_function."
        )
    methods = _own_option("methods", getattr(layer, "forward", None), options)
    forward, backward = methods = _two_methods(layer, methods)
    said = [f"The two passes are `{forward}` and `{backward}`."] * (methods != Plan().methods)
    plan = Plan(methods, *overrides(getattr(layer, forward), options), assumed=tuple(said))
    return check(type(layer).__name__, layer, inputs, options, plan)


def assert_gradients(layer: Any, /, *inputs: Any, **options: Any) -> None:
    """`check_gradients` for a test: a failure raises AssertionError, with the whole report."""
    __tracebackhide__ = True  # pytest then points at the test, not at this function
    report = check_gradients(layer, *inputs, **options)
    if not report.passed:
        raise AssertionError(str(report))


def overrides(forward: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    pairing = _own_option("pairing", forward, options) or {}
    if not isinstance(pairing, Mapping):
        raise InputError(f"pairing must be a dict, as in {{'W': 'dW'}}, not {pairing!r}")
    return pairing, _own_option("backward_gets", forward, options)


def _own_option(name: str, forward: Any, options: dict[str, Any]) -> Any:
    """Take an option that is meant for the checker out of those that are meant for forward."""
    return None if name in parameters_of(forward) else options.pop(name, None)


def _two_methods(layer: object, given: Any) -> tuple[str, str]:
    """As given; or the usual names; or else the only methods whose names are like them."""
    attributes = getattr(layer, "__dict__", {})
    public = [name for name in dir(layer) if not name.startswith("_") or name == "__call__"]
    names = [name for name in public if callable(getattr(type(layer), name, attributes.get(name)))]

    def only(usual: str, *parts: str) -> str | None:
        alike = [[name for name in names if part in name.lower()] for part in parts]
        return usual if usual in names else next((n[0] for n in alike if len(n) == 1), None)

    methods = given or (only("forward", "forward", "__call__"), only("backward", "back"))
    if [callable(getattr(layer, str(name), None)) for name in methods] != [True, True]:
        raise InputError(
            f"say which two methods of {type(layer).__name__} are its passes, as in "
            f"methods=('fprop', 'bprop'). It has {', '.join(names) or 'none'}."
            + f" You gave {given!r}."
            * bool(given)
        )
    return str(methods[0]), str(methods[1])


def check(
    name: str,
    layer: Any,
    inputs: Sequence[Any],
    options: Mapping[str, Any],
    plan: Plan,
    *,
    read_source: bool = True,
    seeded: bool = False,
) -> Report:
    """Without `read_source`, the report says nothing of lines, and so gives no answer away."""
    rng = np.random.default_rng(_SEED)
    with _contained((layer, inputs, options), seeded):
        result = _measure(partial(Replay, layer, inputs, options, plan), rng)
        replay = result.replay
        variations = _variations(result, rng) if result.passed else iter([])
        why, failed = next((each for each in variations if not each[1].passed), (None, result))
        result, notes = failed, [*filter(None, [why]), *_conventions(result)]
        if result.passed:
            false = false_declarations(replay, rng) if replay.is_strict else []
            report = Report(
                name, not false, problems=tuple(false), notes=(*notes, *blind_spots(result))
            )
        elif has_a_loss_inside(result.replay, rng):
            raised = [] if isinstance(result.exception, Unusable) else _problems(result, "")
            return Report(name, False, problems=(LOSS_INSIDE, *raised))
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # they would be about our experiments
                report = _investigate(result, rng, read_source)
            report = replace(report, name=name, notes=tuple(notes))
        rows = tuple(comparison.row() for comparison in result.comparisons)
    if isinstance(result.exception, Unrepeatable) and not seeded:
        return check(name, layer, inputs, options, plan, read_source=read_source, seeded=True)
    return replace(
        report,
        rows=rows,
        unchecked=replay.plan.unchecked,
        assumed=replay.plan.assumed,
        _sweep=partial(_sweep, result, seeded),
    )


def _measure(new_replay: Callable[[], Replay], rng: np.random.Generator) -> Measurement:
    """If whole numbers turn out to have gradients, start again with floats in their place."""

    def measured(replay: Replay) -> Measurement:
        for tensor in replay.weights:
            move_off_start(tensor.value, rng)
        return measure_gradients(replay, rng)

    result = measured(new_replay())
    if result.first.offers and (names := whole_numbers.with_gradients(result.replay, result.first)):
        again = measured(whole_numbers.as_floats(new_replay(), names))
        if any(comparison.tensor.name in names for comparison in again.comparisons):
            return again
    return result


@contextmanager
def _contained(root: object, seeded: bool) -> Iterator[None]:
    with (
        random_state_kept(root),
        unseeded_generators_seeded(seeded),
        _each_print_once(),
        np.errstate(all="ignore"),
    ):
        yield


@contextmanager
def _each_print_once() -> Iterator[None]:
    """The code runs thousands of times. Redirecting stdout would silence a debugger too."""
    real, heard = builtins.print, set()

    def print_once(*values: object, **options: Any) -> None:
        caller = sys._getframe(1)
        line = caller.f_code.co_filename, caller.f_lineno
        if line not in heard or options.get("file"):
            heard.add(line)
            real(*values, **options)

    vars(builtins)["print"] = print_once
    try:
        yield
    finally:
        vars(builtins)["print"] = real


def _conventions(result: Measurement) -> Iterator[str]:
    """What would fail an nf.Layer, though it makes no gradient wrong."""
    habits = [f"{who} changes {what} in place" for who, what in result.first.modified[:3]]
    if result.overwritten:
        habits.append(f"backward overwrites the gradient of {listed(result.overwritten)}")
    if result.first.reshaped:
        habits.append(f"the gradient of {listed(result.first.reshaped)} has other axes of size 1")
    if habits and not result.replay.is_strict:
        text = f"Against numformer's conventions, but no fault in itself: {'; '.join(habits)}."
        may_matter = result.failures and result.first.modified
        yield text + (
            " A line that reads such an array later gets the new values." if may_matter else ""
        )
    if result.is_carried_over:
        yield (
            "Only the first pass is right: backward keeps something that changes the next one. "
            "That is as it should be for momentum, or for a total that your own loop resets."
        )
    if names := [t.name for t in result.replay.weights if result.replay.is_strict and t.place]:
        yield f"An optimiser will pass over {listed(names)}: it trains only an nf.Parameter."


def _variations(result: Measurement, rng: np.random.Generator) -> Iterator[tuple[str, Measurement]]:
    """Further measurements of a layer that passed, each with a note for if it should fail."""
    replay = result.replay
    checked = [tensor.name for tensor in result.first.gradients if not tensor.is_weight]

    def attempt(prepare: Callable[[Replay], object]) -> Measurement:
        variant = replay.fresh_copy()
        with suppress(Exception):  # a layer may refuse inputs that the user never gave it
            prepare(variant)
            outcome = measure_gradients(variant, rng, quick=True)
            if outcome.failures:
                return outcome
        return result

    if replay.is_strict and not all(layer.training for _, layer in named_layers(replay.layer)):
        note = "The layer was in eval mode, and passed in it. This report is for training mode."
        yield note, attempt(lambda variant: variant.layer.train())
    if any(comparison.on_kink.any() for comparison in result.comparisons):
        note = "The inputs lie on a kink, where there is no slope, so they were moved a little."
        yield note, attempt(lambda variant: variant.move_inputs(checked, rng))

    def use_once(variant: Replay, *, backward: bool = True) -> None:
        earlier = replay.fresh_copy()
        earlier.move_inputs(checked, rng)
        lists = [(held, len(held)) for held in reachable(variant.roots) if isinstance(held, list)]
        given = earlier.current_inputs()
        output = variant.forward(*given)
        if backward:
            variant.backward(given, output, copied(replay.arguments))
        for held, length in lists if not replay.is_strict else []:
            del held[length:]  # a record of calls, which the user's training loop clears
        variant.find_weights()  # backward may have replaced them

    note = "The first pass is right, and this is the second: something is left over between calls."
    second = attempt(use_once)
    if not (second.passed or replay.is_strict):
        second = attempt(partial(use_once, backward=False))
        result.is_carried_over = second.passed
    yield note, second


def _investigate(result: Measurement, rng: np.random.Generator, read_source: bool) -> Report:
    """Say where the mistake is and what it looks like."""
    culprits = find_culprits(result, rng)
    by_class: dict[type, list[Culprit]] = {}
    for culprit in culprits:
        by_class.setdefault(type(culprit.measurement.replay.layer), []).append(culprit)
    problems, places = _problems(result, ""), []
    diagnoses: list[Diagnosis] = []
    findings: list[str] = []
    repairs: list[str] = []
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
        explanation, prefix = (
            Explanation(failed, wiring, rng),
            f"(in {cls.__name__}) " if path else "",
        )
        if read_source and failed.failures:
            explanation.look_at_the_lines()
        explanation.try_other_cases()
        diagnoses += explanation.diagnoses(prefix)
        findings += explanation.findings(prefix)
        repairs += [prefix + text for text in explanation.repairs]
    return Report(
        "",
        False,
        problems=tuple(problems),
        location=" ".join(places).strip() or None,
        culprits=tuple(culprit.path for culprit in culprits if culprit.path),
        diagnoses=tuple(diagnoses),
        findings=tuple(findings),
        repairs=tuple(repairs),
    )


def _problems(result: Measurement, prefix: str) -> list[str]:
    modified = result.first.modified if result.replay.is_strict else []
    problems = [f"{who} changed {what} in place." for who, what in modified]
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
