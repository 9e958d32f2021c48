"""Writing a wrong gradient in terms of the right one and of other arrays that are at hand."""

from itertools import combinations

import numpy as np

from numformer.core import Array
from numformer.gradcheck.explain.evidence import Evidence
from numformer.gradcheck.explain.sentences import Diagnosis, cause
from numformer.gradcheck.measure.arrays import best_factor
from numformer.gradcheck.replay.slopes import is_linear
from numformer.support.arguments import leaves
from numformer.support.errors import listed


def misplaced(e: Evidence) -> Diagnosis | None:
    """The right numbers, on another tensor or the other way round."""
    given = np.asarray(e.comparison.given)
    for peer in (peer for peer in e.peers if given.any() and peer.accepts(given)):
        return cause("swapped", listed(sorted([e.tensor.name, peer.tensor.name])))
    return (
        cause("transposed")
        if given.any() and e.comparison.accepts(given.swapaxes(-1, -2))
        else None
    )


def rearranged(e: Evidence) -> Diagnosis | None:
    """The same in any other order, perhaps behind a last `@ weight.T`; or summed too far."""
    squares = [w.value for w in e.replay.weights if w.value.shape == e.hand.shape[-1:] * 2]
    for undo in [np.eye(e.hand.shape[-1]), *(np.linalg.pinv(w.T) for w in squares[:8])]:
        hand, numeric = e.hand @ undo, e.numeric @ undo
        gap = np.abs(np.sort(hand, axis=None) - np.sort(numeric, axis=None)).max()
        if len(np.unique(hand)) > 2 and gap < 1e-4 * np.abs(hand - numeric).max():
            return cause("permuted")
    sums = (e.numeric.sum(axis, keepdims=True) for axis in [None, *range(e.hand.ndim)])
    return cause("summed axes") if any(e.explained_by(0 * e.hand + s) for s in sums) else None


def lost_path(e: Evidence) -> Diagnosis | None:
    """Is the error the upstream gradient, or what some children were handed or handed back?"""
    if e.tensor.is_weight or np.count_nonzero(e.known) < 3:
        return None
    calls, shape = e.wiring.calls if e.wiring else [], e.hand.shape
    for handed in [*e.replay.upstream, *leaves([call.d_output for call in calls])]:
        for sign, kind in [(-1, "residual"), (1, "extra path")]:
            if np.shape(handed) == shape and e.explained_by(e.numeric + sign * handed):
                return cause(kind)
    returned = [(c.path, d) for c in calls for d in leaves(c.d_inputs) if np.shape(d) == shape]
    for group in (group for n in (1, 2, 3) for group in combinations(returned[-16:], n)):
        if e.explained_by(e.numeric - sum(gradient for _, gradient in group)):
            sources = dict.fromkeys(f"{path}.backward" for path, _ in group)
            return cause("not summed", len(group), listed(list(sources)))
    return None


def row_term(e: Evidence) -> Diagnosis | None:
    """What forward is blind to, a shift or a stretch of a row, says which terms backward needs."""
    if not (e.like_output and e.complete):
        return None
    x, y, d_y, last = e.tensor.value, e.replay.outputs[0], e.replay.upstream[0], e.hand.ndim - 1
    for axes in (axes for n in (1, 2, 3) for axes in combinations(range(last, -1, -1), n)):
        row = "each row" if axes == (last,) else f"each row along axes {sorted(axes)}"
        shifts = sums_to_zero(e.numeric, axes)
        normed, ones = x - x.mean(axes, keepdims=True) if shifts else x, np.ones(x.shape)
        scales = sums_to_zero(e.numeric * normed, axes, share=1e-2)  # but for an epsilon
        for rule, d_x in {  # of softmax and of its logarithm
            "y * (d_y - sum(d_y * y))": y * (d_y - (d_y * y).sum(axes, keepdims=True)),
            "d_y - exp(y) * sum(d_y)": d_y - np.exp(y) * d_y.sum(axes, keepdims=True),
        }.items():
            if shifts and e.comparison.accepts(d_x) and not sums_to_zero(e.hand, axes):
                is_diagonal = e.explained_by(d_y * y * (1 - y))
                said = " It uses only the Jacobian's diagonal, y * (1 - y)." if is_diagonal else ""
                return cause("row sum", row, said, rule)
        for holds, shapes, kind in [
            (shifts, [ones], "mean term"),
            (scales, [normed], "variance term"),
            (shifts and scales, [ones, normed], "mean and variance terms"),
            (scales and x.shape[axes[0]] > 3, [e.numeric], "row factor"),
        ]:
            if holds and e.follows(shapes, axes):
                return cause(kind, row)
    return None


def sums_to_zero(array: Array, axes: tuple[int, ...], share: float = 1e-4) -> bool:
    return bool(np.abs(array.sum(axes)).max() <= share * np.abs(array).max())


def loss_offset(e: Evidence) -> Diagnosis | None:
    """Logits whose gradient is off by one number at the targets, and by another elsewhere."""
    for ids in (ids for ids in e.ids if e.replay.is_loss and ids.shape == e.hand.shape[:-1]):
        live = np.broadcast_to(~e.numeric_is_zero.all(-1, keepdims=True), e.hand.shape)
        is_target = np.arange(e.hand.shape[-1]) == ids[..., None]
        at, off = ((e.hand - e.numeric)[live & side].mean() for side in (is_target, ~is_target))
        if live.sum() > 3 and e.explained_by(e.numeric + live * np.where(is_target, at, off)):
            return cause("target term" if abs(off) < 1e-4 * abs(at) else "smoothing")
    return None


def misplaced_zeros(e: Evidence) -> Diagnosis | None:
    """Wherever both gradients are non-zero they agree, but their zeros are in other places."""
    wrong, shared = e.known & e.comparison.wrong, e.known & ~e.numeric_is_zero & ~e.hand_is_zero
    leaks, holes = wrong & e.numeric_is_zero, wrong & e.hand_is_zero
    if holes.any():
        return cause("other mask") if leaks.any() and not (wrong & shared).any() else None
    scaled = best_factor(e.hand[shared], e.numeric[shared]) * e.numeric
    if min(leaks.sum(), shared.sum()) < 2 or not e.explained_by(scaled, shared):
        return None
    for ids in e.ids:
        if ids.shape == leaks.shape[:-1] and len(padding := np.unique(ids[leaks.any(-1)])) == 1:
            return cause("padding", padding[0])
    # A sample of a table that is mostly zeros can mislead.
    return cause("mask ignored") if e.complete or e.hand_is_zero.mean() < 0.5 else None


def slope(e: Evidence) -> Diagnosis | None:
    """For work done element by element: the written slope and the true one, as formulas."""
    x, y, d_y, true = e.tensor.value, e.replay.outputs[0], e.replay.upstream[0], e.change_for(1.0)
    if not (e.like_output and np.allclose((true * d_y)[e.known], e.numeric[e.known], 1e-4, 1e-7)):
        return None
    if not is_linear(e.replay, e.comparison.rng, e.tensor):
        return None
    sides = {"where x < 0, ": x < 0, "where x > 0, ": x > 0, "": e.comparison.measured}
    side = next(side for side, at in sides.items() if at[e.comparison.wrong].all())
    at, s = sides[side] & e.known, 1 / (1 + np.exp(-x))
    terms = {"1": x**0, "x": x, "y": y, "y**2": y**2, "x**2": x**2, "x * y": x * y, "1/x": 1 / x}
    terms |= {"exp(x)": np.exp(x), "sigmoid(x)": s, "x * sigmoid'(x)": x * s * (1 - s)}
    terms |= {"tanh(y)**2": np.tanh(y) ** 2, "sigmoid'(y)": 0.25 / np.cosh(y / 2) ** 2}
    terms |= {
        "sign(x)": np.sign(x),
        "cos(x)": np.cos(x),
        "x * exp(-x**2/2)": x * np.exp(-x * x / 2),
    }

    def formula(values: Array) -> str:
        for names in [*combinations(terms, 1), *combinations(terms, 2)] if at.sum() > 4 else []:
            columns = np.nan_to_num([terms[name][at] for name in names]).T
            factors = np.linalg.lstsq(columns, values[at], rcond=None)[0]
            if np.allclose(columns @ factors, values[at], 1e-6, 1e-8):
                text = " + ".join(f"{c + 0:.4g} * {n}" for c, n in zip(factors, names, strict=True))
                return f" {text} ".replace("+ -", "- ").replace(" 1 * ", " ").replace(" * 1 ", " ")
        return ""

    parts = {"is": e.hand / d_y, "should be": true, "lacks": true - e.hand / d_y}
    said = [f"{verb} `{text.strip()}`" for verb in parts if (text := formula(parts[verb]))]
    return cause("slope", side, " and ".join(said[:2])) if said else None
