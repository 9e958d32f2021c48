"""Mistakes that any layer can make. Each function recognises one by its numbers, or gives None."""

from itertools import combinations

import numpy as np

from numformer.core import Array
from numformer.gradcheck import calling
from numformer.gradcheck.evidence import SUBJECT, Evidence, listed
from numformer.gradcheck.factors import explain_factor
from numformer.gradcheck.report import Diagnosis


def swapped(e: Evidence) -> Diagnosis | None:
    given = e.comparison.given
    for peer in e.peers:
        fits = given is not None and given.any() and given.shape == peer.numeric.shape
        if given is not None and fits and not peer.differs_from(given).any():
            names = sorted([e.tensor.name, peer.tensor.name])
            return Diagnosis(
                "swapped",
                f"One of {listed(names)} has the gradient that belongs to the other. The results "
                "are probably in the wrong order; they must follow the order of forward's inputs."
                if e.tensor.parameter is None
                else f"The gradients of {listed(names)} have probably been swapped.",
            )
    return None


def ignored_upstream(e: Evidence) -> Diagnosis | None:
    if e.tensor not in e.examination.ignores_upstream:
        return None
    return Diagnosis(
        "upstream ignored",
        f"{SUBJECT} stays the same when the upstream gradient changes. The chain rule's "
        "multiplication by backward's argument is probably missing.",
    )


def constant_factor(e: Evidence) -> Diagnosis | None:
    factor = e.best_factor(e.known)
    if not e.explained_by(factor * e.numeric):
        return None
    if abs(factor + 1) < 1e-4:
        text = (
            f"{SUBJECT} has the right size and the wrong sign. A minus is probably lost or extra."
        )
        return Diagnosis("sign", text)
    meaning = explain_factor(factor, e.trial)
    if meaning is None and np.count_nonzero(e.known & ~e.numeric_is_zero) < 3:
        return None  # any one number is some multiple of any other
    digits = 4 if abs(factor - 1) > 0.05 else 6
    advice = meaning or "A constant is probably missing, extra or mistyped."
    return Diagnosis(
        "factor", f"{SUBJECT} is {factor:.{digits}g} times what it should be. {advice}"
    )


def transposed(e: Evidence) -> Diagnosis | None:
    given = e.comparison.given
    if given is None or given.ndim < 2 or not given.any():
        return None
    flipped = given.swapaxes(-1, -2)
    if flipped.shape != e.numeric.shape or e.comparison.differs_from(flipped).any():
        return None
    return Diagnosis(
        "transposed",
        f"{SUBJECT} is the transpose of what it should be. Two factors of a matrix product are "
        "probably the wrong way round: for C = A @ B, d_A = d_C @ B.T and d_B = A.T @ d_C.",
    )


def missing_transpose(e: Evidence) -> Diagnosis | None:
    """Transpose a square weight behind backward's back, and see whether that cures it."""
    squares = [t for t in e.trial.parameters if t.value.ndim == 2 and len(set(t.value.shape)) == 1]
    for weight in squares[:8] if not e.tensor.is_wire else []:

        def flip(value: Array = weight.value) -> None:
            value[...] = value.T.copy()

        saved = weight.value.copy()
        try:
            gradient = e.trial.run(between=flip).gradients[e.tensor]
        finally:
            weight.value[...] = saved
        if not e.comparison.differs_from(gradient).any():
            return Diagnosis(
                "missing transpose",
                f"Backward is right once `{weight.name}` is transposed. It probably multiplies "
                f"by `{weight.name}` the same way round as forward does.",
            )
    return None


def permuted(e: Evidence) -> Diagnosis | None:
    given = e.comparison.given
    if given is None or given.size != e.numeric.size or not e.complete:
        return None
    gaps = np.abs(np.sort(given, axis=None) - np.sort(e.numeric, axis=None))
    if len(np.unique(given)) < 3 or gaps.max() > e.comparison.tolerance.max():
        return None
    in_order = given.reshape(e.numeric.shape)
    if np.abs(in_order - e.numeric).max() < 100 * e.comparison.tolerance.max():
        return None
    return Diagnosis(
        "permuted",
        f"{SUBJECT} has the right values in the wrong places. A reshape, transpose or other "
        "reordering in forward, such as the split into heads, is probably not undone exactly.",
    )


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
                "`grad[ids] += d` keeps one occurrence of each; `np.add.at(grad, ids, d)` adds all.",
            )
    return None


def _has_one_use_only(e: Evidence, ids: Array, row: int) -> bool:
    """Silence every occurrence of this id but the last (or first). Does its gradient stay?"""
    upstream = e.trial.upstream[0]
    if not e.hand[row].any():
        return False
    if upstream.shape[: ids.ndim] != ids.shape or len(e.trial.arguments) != 1:
        # The output cannot be traced to single ids, so settle for the rows used once being right.
        rows, uses = np.unique(ids, return_counts=True)
        once = rows[(uses == 1) & (rows >= 0) & (rows < len(e.hand))]
        return bool((e.known[once] & ~e.hand_is_zero[once]).any())
    places = np.argwhere(ids == row)
    for silenced in (places[:-1], places[1:]):
        quieter = upstream.copy()
        quieter[tuple(silenced.T)] = 0
        gradient = e.trial.run(arguments=(quieter,)).gradients[e.tensor]
        if np.allclose(gradient[row], e.hand[row], atol=0):
            return True
    return False


def lost_path(e: Evidence) -> Diagnosis | None:
    """Is the missing part the upstream gradient, or something that a child handed back?"""
    if e.tensor.parameter is not None or np.count_nonzero(e.known) < 3:
        return None
    calls = e.wiring.calls if e.wiring else []
    handed = e.shaped_alike([*e.trial.upstream, *calling.leaves([c.d_out for c in calls])])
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
    returned = [(c.path, d) for c in calls for d in e.shaped_alike(calling.leaves(c.d_in))][-16:]
    for count in (1, 2, 3):
        for group in combinations(returned, count):
            if e.explained_by(e.numeric - sum(gradient for _, gradient in group)):
                sources = list(dict.fromkeys(f"{path}.backward" for path, _ in group))
                return Diagnosis(
                    "not summed",
                    f"{SUBJECT} is short by exactly {count} of the gradients returned by "
                    f"{listed(sources)}. An array that forward uses in several places needs the "
                    "sum of all their gradients.",
                )
    return None


def redrawn_mask(e: Evidence) -> Diagnosis | None:
    if not e.examination.first.backward_drew:
        return None
    return Diagnosis(
        "redrawn mask",
        "Backward draws random numbers, so it is probably making a new dropout mask. "
        "It must reuse the mask that forward drew.",
    )


def misplaced_zeros(e: Evidence) -> Diagnosis | None:
    """Wherever both gradients are non-zero they agree, but their zeros are in other places."""
    leaks = e.known & e.numeric_is_zero & e.comparison.wrong
    holes = e.known & e.hand_is_zero & e.comparison.wrong
    shared = e.known & ~e.numeric_is_zero & ~e.hand_is_zero
    if np.count_nonzero(shared) < 2:
        inverted = e.complete and (leaks | holes).all() and min(leaks.sum(), holes.sum()) > 1
        text = f"{SUBJECT} is zero exactly where it should not be. A mask is probably inverted."
        return Diagnosis("other mask", text) if inverted else None
    if leaks.any() and not holes.any():
        if not e.explained_by(e.best_factor(shared) * e.numeric, shared):
            return None
        for ids in e.ids:
            rows = leaks.any(axis=-1) if leaks.ndim else leaks
            if rows.shape == ids.shape and len(padding := np.unique(ids[rows])) == 1:
                return Diagnosis(
                    "padding",
                    f"{SUBJECT} should be zero in the rows where the id is {padding[0]}, but is "
                    "not. Forward leaves out the padding, and backward probably does not.",
                )
        return Diagnosis(
            "mask ignored",
            f"{SUBJECT} is not zero at elements that have no effect on the output. Forward "
            "probably masks, drops or clips them, and backward lets their gradient through.",
        )
    if leaks.any() and not (e.comparison.wrong & shared).any():
        return Diagnosis(
            "other mask",
            f"{SUBJECT} has its zeros in the wrong places, and is right elsewhere. "
            "Backward probably uses another mask than forward did.",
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
    upstream = e.trial.upstream[0]
    if e.tensor.parameter is None or len(e.trial.arguments) != 1 or len(e.trial.upstream) != 1:
        return None
    for axis in range(upstream.ndim - 1):
        for end, which in [(0, "first"), (-1, "last")] if upstream.shape[axis] > 1 else []:
            part = np.zeros_like(upstream)
            part.swapaxes(0, axis)[end] = upstream.swapaxes(0, axis)[end]
            gradient = e.trial.run(arguments=(part,)).gradients[e.tensor]
            if e.hand.any() and np.allclose(gradient, e.hand, rtol=1e-9, atol=0):
                return Diagnosis(
                    "summed axes",
                    f"{SUBJECT} uses only the {which} entry along axis {axis} of the upstream "
                    "gradient. A parameter is shared by all rows, so it needs the sum over them.",
                )
    return None
