"""Backward is a linear map of the upstream gradient. These experiments ask what sort of map."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from numformer.core import Array
from numformer.gradcheck.explain.evidence import Evidence
from numformer.gradcheck.explain.fits import sums_to_zero
from numformer.gradcheck.explain.sentences import IT, Diagnosis, cause
from numformer.gradcheck.measure.gradients import Measurement
from numformer.gradcheck.replay.calling import spelled
from numformer.gradcheck.replay.plan import STEP
from numformer.gradcheck.replay.slopes import is_linear
from numformer.support.arguments import scaled


def wrong_scaling(e: Evidence) -> Diagnosis | None:
    """A tiny upstream gradient should give a tiny gradient, and makes any update harmless."""
    (upstream,) = e.replay.arguments
    tiny, offers = e.gradient_for(1e-7 * upstream), e.replay.run().offers
    if np.array_equal(tiny, e.hand):
        return cause("upstream ignored")
    updates = any(np.any(step) for name, step in offers.items() if name.startswith(STEP))
    return cause("updated early") if updates and e.comparison.accepts(tiny / 1e-7) else None


def missing_transpose(e: Evidence) -> Diagnosis | None:
    """Transpose a square weight behind backward's back. Or is backward forward's own map?"""
    for weight in [w for w in e.replay.weights if w.value.shape == w.value.shape[:1] * 2][:8]:
        saved = weight.value.copy()
        try:
            made = e.replay.run(between=partial(np.copyto, weight.value, saved.T))
        finally:
            weight.value[...] = saved
        if e.comparison.accepts(made.gradients[e.tensor]):
            return cause("missing transpose", weight.name)
    (upstream,) = e.replay.upstream
    is_own_map = e.like_output and e.explained_by(e.change_for(upstream))
    return cause("missing transpose/map") if is_own_map else None


def lost_rows(e: Evidence) -> Diagnosis | None:
    """Silence parts of the upstream gradient that matter. Does backward even notice?"""
    upstream, wrong_rows = e.replay.upstream[0], np.nonzero(e.comparison.wrong)[0]

    def needs_only(kept: Array) -> bool:
        return np.allclose(e.gradient_for(upstream * kept), e.hand, rtol=1e-9, atol=0)

    for ids in (ids for ids in e.ids if upstream.shape[:-1] == ids.shape):
        rows, last, uses = np.unique(ids.ravel()[::-1], return_index=True, return_counts=True)
        is_last = np.isin(np.arange(ids.size)[::-1], last).reshape(*ids.shape, 1)
        if np.isin(wrong_rows, rows[uses > 1]).all() and needs_only(is_last):
            return cause("lost repeats")
    for axis, size in enumerate(upstream.shape[:-1] if e.tensor.is_weight else ()):
        for index, which in [(0, "first"), (size - 1, "last")] if size > 1 else []:
            if needs_only(np.indices(upstream.shape)[axis] == index):
                return cause("summed axes/one", which, axis)
    return None


def extra_term(result: Measurement, _: object) -> Diagnosis | None:
    """Is all right, but for what backward gives when the upstream gradient is zero?"""
    rest = result.replay.run(arguments=scaled(result.replay.arguments, 0)).gradients
    is_all = all(c.accepts(c.hand - rest[c.tensor]) for c in result.comparisons)
    return cause("extra term") if is_all and any(c.wrong.any() for c in result.failures) else None


def swapped_upstream(result: Measurement, _: object) -> Diagnosis | None:
    (one, other), reading = result.replay.arguments, result.replay.plan.reading
    gradients = result.replay.run(arguments=(other, one)).gradients
    if not (reading and all(c.accepts(gradients[c.tensor]) for c in result.comparisons)):
        return None
    order = tuple(f"d_output{spelled(path)}" for path in reading.outputs[::-1])
    return cause("swapped/upstream", str(order)[:-1] + ", ..." * (len(reading.roles) > 2) + ")")


def about_the_map(e: Evidence) -> Iterator[str]:
    """Findings: whether it is linear, where it is wrong, and what reaches what."""
    if not is_linear(e.replay, e.comparison.rng, e.tensor):
        text = "Look for where that is compared, clipped or squared, or has something added."
        yield f"{IT} is not linear in the upstream gradient, as every gradient is. {text}"
        return
    wrong, upstream = e.comparison.wrong, e.replay.upstream[0]
    for axis, size in enumerate(wrong.shape if e.complete else ()):
        at = np.unique(np.nonzero(wrong)[axis]).tolist()
        if len(at) < size and wrong.take(at, axis).mean() > 0.6:
            shown = f"{at[0]} to {at[-1]}" if 2 < len(at) == at[-1] - at[0] + 1 else str(at)[1:-1]
            yield f"{IT} is wrong only at index {shown} of the {size} along its axis {axis}."
        if size > 1 and sums_to_zero(e.numeric, (axis,)) and not sums_to_zero(e.hand, (axis,)):
            yield f"{IT} should sum to zero along its axis {axis}, and does not."
    for axis, (size, out) in enumerate(zip(wrong.shape, upstream.shape, strict=False)):
        if e.is_input and e.replay.arguments and 1 < size == out <= 32:
            ins, outs = (np.indices(array.shape)[axis] for array in (wrong, upstream))
            noise, there, back = e.comparison.rng.standard_normal(wrong.shape), set(), set()
            for n in range(size):
                there |= {(n, j) for j in outs[abs(e.change_for(noise * (ins == n))) > 1e-7]}
                sent = abs(e.gradient_for(upstream * (outs == n))) > 1e-7 * e.comparison.largest
                back |= {(i, n) for i in ins[sent]}
            for i, j in sorted(there ^ back)[:1]:
                does, sends = ("does", "nothing") if (i, j) in there else ("does not", "something")
                text = f"along axis {axis}, output {j} {does} depend on input {i}"
                yield f"{IT} has a wrong link: {text}, but backward sends {sends} that way."
