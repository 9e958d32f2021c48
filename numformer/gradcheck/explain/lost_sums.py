"""Gradients that should have been added up: over repeated ids, over paths, or over rows."""

from itertools import combinations

import numpy as np

from numformer.core import Array
from numformer.gradcheck.explain.evidence import SUBJECT, Diagnosis, Evidence, listed
from numformer.support.arguments import leaves

_SUM_RULE = "An array that forward uses in several places needs the sum of all their gradients."


def lost_repeats(e: Evidence) -> Diagnosis | None:
    if e.hand.ndim not in (1, 2) or e.tensor.is_wire:
        return None
    wrong_rows = np.unique(np.argwhere(e.comparison.wrong)[:, 0])
    for ids in e.ids:
        rows, uses = np.unique(ids, return_counts=True)
        if not len(wrong_rows) or not np.isin(wrong_rows, rows[uses > 1]).all():
            continue
        if all(_has_one_use_only(e, ids, row) for row in wrong_rows[:8]):
            return Diagnosis(
                "lost repeats",
                f"{SUBJECT} is wrong only in the rows of ids that occur more than once. "
                "`grad[ids] += d` keeps one use of each; `np.add.at(grad, ids, d)` adds them all.",
            )
    return None


def _has_one_use_only(e: Evidence, ids: Array, row: int) -> bool:
    """Silence every occurrence of this id but the last (or first). Does its gradient stay?"""
    upstream = e.replay.upstream[0]
    if not e.hand[row].any():
        return False
    if upstream.shape[: ids.ndim] != ids.shape or len(e.replay.arguments) != 1:
        # The output cannot be traced to single ids, so settle for the rows used once being right.
        rows, uses = np.unique(ids, return_counts=True)
        once = rows[(uses == 1) & (rows >= 0) & (rows < len(e.hand))]
        return bool((e.known[once] & ~e.hand_is_zero[once]).any())
    places = np.argwhere(ids == row)
    for silenced in (places[:-1], places[1:]):
        quieter = upstream.copy()
        quieter[tuple(silenced.T)] = 0
        gradient = e.replay.run(arguments=(quieter,)).gradients[e.tensor]
        if np.allclose(gradient[row], e.hand[row], atol=0):
            return True
    return False


def lost_path(e: Evidence) -> Diagnosis | None:
    """Is the missing part the upstream gradient, or something that a child handed back?"""
    if e.tensor.parameter is not None or np.count_nonzero(e.known) < 3:
        return None
    calls = e.wiring.calls if e.wiring else []
    handed = e.shaped_alike([*e.replay.upstream, *leaves([c.d_output for c in calls])])
    for gradient in handed:
        if e.explained_by(e.numeric - gradient):
            what = "upstream gradient" if gradient is handed[0] else "gradient of the sum"
            return Diagnosis(
                "residual",
                f"{SUBJECT} is short by exactly the {what}. The residual path was probably "
                "forgotten: for y = x + f(x), d_x is d_y plus what comes back through f.",
            )
        if e.explained_by(e.numeric + gradient):
            text = f"{SUBJECT} has the upstream gradient in it once too often. A residual path is "
            return Diagnosis("extra path", text + "probably added that forward does not have.")
    returned = [(c.path, d) for c in calls for d in e.shaped_alike(leaves(c.d_inputs))][-16:]
    for count in (1, 2, 3):
        for group in combinations(returned, count):
            if e.explained_by(e.numeric - sum(gradient for _, gradient in group)):
                sources = list(dict.fromkeys(f"{path}.backward" for path, _ in group))
                return Diagnosis(
                    "not summed",
                    f"{SUBJECT} is short by exactly {count} of the gradients returned by "
                    f"{listed(sources)}. {_SUM_RULE}",
                )
    return None


def lost_projection(e: Evidence) -> Diagnosis | None:
    """The same, in a layer with no children, where x is multiplied by several weights.

    The path through W adds d @ W.T to d_x, and W.grad is x.T @ d. So x.T @ (that path's part)
    equals W.grad @ W.T, which can be worked out from what backward has already given.
    """
    if not (e.is_input and e.complete and e.hand.ndim > 1):
        return None
    width = e.hand.shape[-1]
    x, missing = e.tensor.value.reshape(-1, width), (e.numeric - e.hand).reshape(-1, width)
    parts = [
        (c.tensor.name, c.hand @ c.tensor.value.T)
        for c in e.measurement.comparisons
        if c.tensor.parameter and c.passed and c.hand.ndim == 2 and len(c.hand) == width > 1
    ][:8]
    for group in [*combinations(parts, 1), *combinations(parts, 2)]:
        total = sum(part for _, part in group)
        if np.linalg.norm(x.T @ missing - total) < 1e-4 * np.linalg.norm(total):
            return Diagnosis(
                "not summed",
                f"{SUBJECT} lacks what comes back through {listed([name for name, _ in group])}. "
                f"{_SUM_RULE}",
            )
    return None


def summed_too_far(e: Evidence) -> Diagnosis | None:
    if e.tensor.parameter is None or not e.complete or e.hand.size < 2:
        return None
    for axis in [None, *range(e.hand.ndim)]:
        total = np.broadcast_to(e.numeric.sum(axis, keepdims=True), e.hand.shape)
        if e.explained_by(total):
            return Diagnosis(
                "summed axes",
                f"{SUBJECT} repeats the sum of the right values. It was probably summed over one "
                "axis too many, and broadcasting hid the wrong shape.",
            )
    return None


def one_example_only(e: Evidence) -> Diagnosis | None:
    """Keep the upstream gradient at one end of an axis only. Does backward even notice?"""
    upstream = e.replay.upstream[0]
    if e.tensor.parameter is None or len(e.replay.arguments) != 1 or len(e.replay.upstream) != 1:
        return None
    for axis in range(upstream.ndim - 1):
        for end, which in [(0, "first"), (-1, "last")] if upstream.shape[axis] > 1 else []:
            part = np.zeros_like(upstream)
            part.swapaxes(0, axis)[end] = upstream.swapaxes(0, axis)[end]
            gradient = e.replay.run(arguments=(part,)).gradients[e.tensor]
            if e.hand.any() and np.allclose(gradient, e.hand, rtol=1e-9, atol=0):
                return Diagnosis(
                    "summed axes",
                    f"{SUBJECT} uses only the {which} entry along axis {axis} of the upstream "
                    "gradient. A parameter is shared by all rows, so it needs the sum over them.",
                )
    return None
