"""Mistakes that any layer can make. Each function recognises one by its numbers, or gives None."""

import numpy as np

from numformer.core import Array
from numformer.gradcheck.explain.evidence import SUBJECT, Diagnosis, Evidence, listed
from numformer.gradcheck.explain.factors import explain_factor
from numformer.gradcheck.measure.arrays import best_factor
from numformer.gradcheck.replay.passes import Tensor


def swapped(e: Evidence) -> Diagnosis | None:
    given = e.comparison.given
    for peer in e.peers:
        fits = given is not None and given.any() and given.shape == peer.numeric.shape
        if given is not None and fits and not peer.differs_from(given).any():
            return Diagnosis("swapped", _swap_text(e, peer.tensor.name))
    return None


def _swap_text(e: Evidence, other: str) -> str:
    if e.tensor.is_wire:
        return (
            f"{SUBJECT} belongs to `{other}`. Two gradients are probably mixed up, or the "
            "children are not visited in the reverse of forward's order."
        )
    text = f"One of {listed(sorted([e.tensor.name, other]))} has the other's gradient."
    if e.is_input:
        return f"{text} They are probably not returned in the order of forward's inputs."
    return f"{text} Their names are probably swapped in backward."


def ignored_upstream(e: Evidence) -> Diagnosis | None:
    if e.tensor not in e.measurement.ignores_upstream:
        return None
    return Diagnosis(
        "upstream ignored",
        f"{SUBJECT} stays the same when the upstream gradient changes. The chain rule's "
        "multiplication by backward's argument is probably missing.",
    )


def constant_factor(e: Evidence) -> Diagnosis | None:
    factor = best_factor(e.hand[e.known], e.numeric[e.known])
    if not e.explained_by(factor * e.numeric):
        return None
    if abs(factor + 1) < 1e-4:
        text = (
            f"{SUBJECT} has the right size and the wrong sign. A minus is probably lost or extra."
        )
        return Diagnosis("sign", text)
    meaning = explain_factor(factor, e.replay, summed=not e.shaped_alike(e.replay.outputs[:1]))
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
    for weight in _square_weights(e) if not e.tensor.is_wire else []:

        def flip(value: Array = weight.value) -> None:
            value[...] = value.T.copy()

        saved = weight.value.copy()
        try:
            gradient = e.replay.run(between=flip).gradients[e.tensor]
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
    if not e.complete:
        return None
    pairs = [(e.hand, e.numeric)]
    for weight in _square_weights(e) if e.is_input else []:
        if e.hand.shape[-1:] == weight.value.shape[-1:]:  # look behind the last `@ weight.T`
            undo = np.linalg.pinv(weight.value.T)
            pairs.append((e.hand @ undo, e.numeric @ undo))
    if not any(_is_shuffle(hand, numeric) for hand, numeric in pairs):
        return None
    return Diagnosis(
        "permuted",
        f"{SUBJECT} comes from the right values in the wrong places. A reshape, transpose or other "
        "reordering in forward, such as the split into heads, is probably not undone exactly.",
    )


def _is_shuffle(hand: Array, numeric: Array) -> bool:
    gaps = np.abs(np.sort(hand, axis=None) - np.sort(numeric, axis=None))
    return len(np.unique(hand)) > 2 and bool(gaps.max() < 1e-4 * np.abs(hand - numeric).max())


def _square_weights(e: Evidence) -> list[Tensor]:
    return [t for t in e.replay.parameters if t.value.ndim == 2 and len(set(t.value.shape)) == 1][
        :8
    ]


def redrawn_mask(e: Evidence) -> Diagnosis | None:
    if not e.measurement.first.backward_drew:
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
        most_leak = leaks.sum() >= max(2, np.sum(e.known & e.numeric_is_zero) / 2)
        most_leak &= e.complete or e.hand_is_zero.mean() < 0.5  # a sample can mislead
        factor = best_factor(e.hand[shared], e.numeric[shared])
        if not (most_leak and e.explained_by(factor * e.numeric, shared)):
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
