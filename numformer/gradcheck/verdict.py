"""From a measurement to its report: passed, incomplete, or failed and why."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from numformer.gradcheck.declarations import false_declarations
from numformer.gradcheck.explain.blind_spots import blind_spots
from numformer.gradcheck.explain.branches import never_reached
from numformer.gradcheck.explain.diagnose import Explanation
from numformer.gradcheck.explain.locate import Culprit, find_culprits, trace_wiring
from numformer.gradcheck.explain.readings import another_reading
from numformer.gradcheck.explain.sentences import Diagnosis
from numformer.gradcheck.measure.comparison import Comparison
from numformer.gradcheck.measure.gradients import Measurement, look_closer
from numformer.gradcheck.replay.names import is_label
from numformer.gradcheck.replay.plan import STEP, Gap
from numformer.gradcheck.replay.slopes import is_gradient_of
from numformer.gradcheck.replay.taps import shown
from numformer.gradcheck.report import Report
from numformer.gradcheck.retries import fails, retries
from numformer.support.errors import listed

_NOT_RUN = "Nothing was compared. Mend that problem, or give inputs that fit, and check again."


def judge(
    first: Measurement, rng: np.random.Generator, read_source: bool
) -> tuple[Report, Measurement]:
    """The report, and the measurement that its rows are from."""
    result, replay, notes, seen = first, first.replay, [], list(first.comparisons)
    agrees = first.passed and bool(seen)
    text, is_likely = (None, False) if agrees else another_reading(first, rng)
    if text and is_likely:
        return Report("", "incomplete", gaps=(text,), assumed=replay.plan.assumed), first
    sites, reaching = never_reached(first, rng) if agrees else ([], [])
    for note, again in retries(first, reaching, rng) if agrees else []:
        seen += again.comparisons
        if fails(again):
            result, notes = again, [note]
            break
    notes += _conventions(first)
    gaps = [Gap(_NOT_RUN)] if first.obstacle else [*replay.plan.gaps, *_in_storing(first)]
    if result.passed:
        gaps += _unmeasured(first, seen, gaps)
        false = false_declarations(replay, rng) if replay.is_strict else []
        notes += blind_spots(first)
        notes += [f"Your inputs never reach a branch of:{shown(sites[:6])}"] if sites else []
        report = Report("", "failed" if false else "incomplete" if gaps else "passed")
        report = replace(report, problems=tuple(false), unreached=tuple(s.text for s in sites))
    else:
        report = _investigate(result, rng, read_source)
        notes += filter(None, [text, *_otherwise_meant(result)])
        gaps = [] if result.has_crashed else gaps
    texts = [gap.text for gap in gaps]
    pairing = {name: source for gap in gaps for name, source in gap.pairing.items()}
    is_any_left = any(pairing.values()) or any(c.tensor.name not in pairing for c in seen)
    if pairing and is_any_left:
        pairing = {**replay.plan.pairing, **pairing}
        texts.append(f"If your code is as you want it, add this to the check:\n  {pairing=}")
    return replace(
        report,
        rows=tuple(comparison.row() for comparison in result.comparisons),
        notes=tuple(notes),
        gaps=tuple(texts),
        unchecked=replay.plan.unchecked,
        assumed=replay.plan.assumed,
    ), result


def _unmeasured(first: Measurement, seen: list[Comparison], others: list[Gap]) -> Iterator[Gap]:
    """Gradients that no measurement saw clearly. Terms may cancel, as for the bias of a key."""
    clear = {c.tensor.name for c in seen if c.verdict == "ok" and c.coarseness < 1e-3}
    cancel = {c.tensor.name for c in seen if c.verdict == "zero" and c.hand.any() and clear}
    cancel -= {tensor.name for tensor in first.replay.arrays[:1]}
    if names := [c.tensor.name for c in first.comparisons if c.tensor.name not in clear | cancel]:
        yield Gap(
            f"The gradient of {listed(names)} is zero here, or too small to measure, so any "
            "formula would agree with it. Try random inputs of about 1, in float64.",
            dict.fromkeys(names),
        )
    if not (first.comparisons or others):
        yield Gap("No gradient is left to compare. Only floating-point arrays can have one.")


def _in_storing(result: Measurement) -> Iterator[Gap]:
    """Each call may add to all gradients, for a loop to clear, or replace them all."""
    plan, stored = result.replay.plan, result.stored
    replacing = {name.rpartition(".")[0] for name, way in stored.items() if way == "overwritten"}
    odd = [name for name, way in stored.items() if way == "other"]
    for name in (name for name, way in stored.items() if way == "added"):
        if name.rpartition(".")[0] in replacing or np.any(result.first.offers.get(STEP + name)):
            odd.append(name)
    if odd := [name for name in odd if name in plan.sources and name not in plan.pairing]:
        text = f"The gradient of {listed(odd)} keeps something of the call before. Clear it first."
        yield Gap(text, {name: plan.sources[name] for name in odd})


def _otherwise_meant(result: Measurement) -> Iterator[str]:
    replay = result.replay
    idle = [t for t in replay.arrays if t.name not in replay.plan.sources and not is_label(t.name)]
    for wrong, other in product(result.failures, idle):
        source = replay.plan.sources.get(wrong.tensor.name)
        if source and is_gradient_of(replay, other, wrong.given):
            pairing = {wrong.tensor.name: None, other.name: source}
            yield f"If `{source}` is meant for `{other.name}`, it is right. Then add:\n  {pairing=}"


def _conventions(result: Measurement) -> Iterator[str]:
    """What is allowed, and may yet be a surprise."""
    replay, habits = result.replay, []
    habits += [f"{who} changes {what} in place" for who, what in result.first.modified[:3]]
    if result.first.reshaped:
        habits.append(f"the gradient of {listed(result.first.reshaped)} has other axes of size 1")
    if habits and not replay.is_strict:
        text = f"Against numformer's conventions, but no fault in itself: {'; '.join(habits)}."
        may_matter = result.failures and result.first.modified
        yield text + (
            " A line that reads such an array later gets the new values." if may_matter else ""
        )
    if names := [name for name, way in result.stored.items() if way == "added"]:
        yield f"Backward adds to the gradient of {listed(names)}, so your loop must clear it."
    if names := [t.name for t in replay.weights if replay.is_strict and t.place]:
        yield f"An optimiser will pass over {listed(names)}: it trains only an nf.Parameter."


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
        "failed" if result.is_wrong else "incomplete",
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
