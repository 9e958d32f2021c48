"""From a failed measurement to its likely causes. Where no pattern fits, there is no diagnosis."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from numformer.gradcheck.explain import formulas, lost_sums, patterns
from numformer.gradcheck.explain.evidence import SUBJECT, Diagnosis, Evidence, listed
from numformer.gradcheck.explain.locate import Wiring
from numformer.gradcheck.measure.comparison import Comparison
from numformer.gradcheck.measure.gradients import Measurement
from numformer.support.checks import broadcasts

Pattern = Callable[[Evidence], Diagnosis | None]

# The first that fits is reported, so those that leave less to chance come first.
_FOR_WRONG_VALUES: list[Pattern] = [
    patterns.swapped,
    patterns.ignored_upstream,
    patterns.transposed,
    lost_sums.lost_repeats,
    patterns.constant_factor,
    patterns.permuted,
    patterns.missing_transpose,
    lost_sums.lost_path,
    lost_sums.lost_projection,
    patterns.redrawn_mask,
    formulas.softmax_row_sum,
    formulas.attention_row_sum,
    formulas.loss_offset,
    formulas.ignored_gain,
    formulas.norm_term,
    formulas.row_factor,
    patterns.misplaced_zeros,
    lost_sums.summed_too_far,
    lost_sums.one_example_only,
]
_FOR_WRONG_SHAPES: list[Pattern] = [patterns.swapped, patterns.transposed]


def diagnose(result: Measurement, wiring: Wiring | None) -> list[Diagnosis]:
    if wiring and wiring.reused:
        text = (
            f"Forward calls {listed(wiring.reused)} more than once, and each call overwrites what "
            "the last one kept for backward. Give each use its own instance; they can share "
            "Parameters."
        )
        return [Diagnosis("reused layer", text)]
    found = list(_about_the_whole(result, wiring))
    if any(diagnosis.kind == "in place" for diagnosis in found):
        return found  # spoilt arrays can make the numbers look like anything

    failures = result.failures
    if wiring and wiring.skipped:
        return found
    if wiring and wiring.wrong:
        failures = wiring.wrong[:1]  # everything after the first wrong wire only inherits from it
    subjects: dict[Diagnosis, list[Comparison]] = {}
    for failure in failures:
        peers = [
            other
            for other in (wiring.wrong if wiring and failure.tensor.is_wire else failures)
            if other is not failure
            and (other.tensor.parameter is None) == (failure.tensor.parameter is None)
        ]
        if diagnosis := _explain(Evidence(failure, result, peers, wiring)):
            subjects.setdefault(diagnosis, []).append(failure)
    for diagnosis, group in subjects.items():
        found.append(Diagnosis(diagnosis.kind, diagnosis.text.replace(SUBJECT, _subject(group))))
    return found


def _about_the_whole(result: Measurement, wiring: Wiring | None) -> Iterator[Diagnosis]:
    if result.first.modified:
        yield Diagnosis(
            "in place",
            "An operation such as `x += ...`, `x[mask] = ...` or `out=x` probably writes into an "
            "array that others still need. Write `x = x + ...`, or copy it first.",
        )
    if "non-broadcastable output operand" in str(result.exception) and (
        result.replay.stage == "backward"
    ):
        yield Diagnosis(
            "shape",
            "The right side of that update has more or longer axes than the left. A gradient "
            "must be summed over every axis along which forward broadcast.",
        )
    if wiring and wiring.skipped:
        yield Diagnosis(
            "skipped child",
            f"Forward uses {listed(wiring.skipped)}, but backward never goes back through it.",
        )


def _explain(e: Evidence) -> Diagnosis | None:
    comparison, is_parameter = e.comparison, e.tensor.parameter is not None
    if comparison.not_added == "overwritten":
        return Diagnosis(
            "overwritten",
            f"{SUBJECT} replaces what was in `.grad`, probably with `=` where `+=` belongs. "
            "That loses gradients as soon as a parameter is used twice.",
        )
    if comparison.verdict == "not finite":
        return Diagnosis(
            "not finite",
            f"{SUBJECT} contains NaN or infinity, though the output does not. Look for a division "
            "by zero, a logarithm of zero or an overflow in backward.",
        )
    if comparison.verdict == "wrong shape":
        return _first_fit(_FOR_WRONG_SHAPES, e) or _wrong_shape(e)
    if comparison.verdict == "missing" and not is_parameter:
        return Diagnosis(
            "missing",
            f"{SUBJECT} is missing: backward must return one for each floating-point input, in "
            "order. An input that needs none, such as a mask, can be passed by keyword.",
        )
    if comparison.verdict == "not added":
        return None
    if not e.hand.any():
        if is_parameter and not _inherits_zero(e):
            text = f"{SUBJECT} is all zeros. Backward probably never adds into its `.grad`."
            return Diagnosis("missing", text)
        return None
    return _first_fit(_FOR_WRONG_VALUES, e)


def _inherits_zero(e: Evidence) -> bool:
    """If an input's gradient is all zeros too, the cause may well lie further up."""
    return any(
        c.tensor.parameter is None and not c.defect and not c.hand.any()
        for c in e.measurement.failures
    )


def _first_fit(candidates: list[Pattern], e: Evidence) -> Diagnosis | None:
    for pattern in candidates:
        # Some patterns run the layer in unusual ways. If it objects, that pattern does not fit.
        with suppress(Exception):
            if diagnosis := pattern(e):
                return diagnosis
    return None


def _wrong_shape(e: Evidence) -> Diagnosis:
    given, wanted = np.asarray(e.comparison.given).shape, e.numeric.shape
    if np.prod(given) == e.numeric.size:
        cause = "A reshape, or a `keepdims`, is probably missing or extra."
    elif broadcasts(wanted, given):
        cause = "It should probably be summed over every axis along which forward broadcast."
    else:
        cause = "A gradient always has the shape of the array that it belongs to."
    return Diagnosis("shape", f"{SUBJECT} has shape {given}, not {wanted}. {cause}")


def _subject(group: list[Comparison]) -> str:
    names = listed([comparison.tensor.name for comparison in group])
    if group[0].tensor.is_wire:
        return f"The gradient handed to {names}"
    return f"The gradient of {'each of ' * (len(group) > 1)}{names}"
