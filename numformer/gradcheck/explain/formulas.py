"""Terms that go missing from the three hard derivatives: softmax, normalisation and the loss.

A layer is recognised by what it does, never by its name. A softmax is whatever returns rows that
sum to one, and a norm is whatever does not care about the scale of its input's rows.
"""

import numpy as np

from numformer.core import Array
from numformer.gradcheck.explain.evidence import SUBJECT, Diagnosis, Evidence, sums_to_zero
from numformer.gradcheck.measure.gradients import measure_gradients

_SOFTMAX_RULE = "d_x = y * (d_y - sum(d_y * y)), with the sum along each row"


def softmax_row_sum(e: Evidence) -> Diagnosis | None:
    if not (e.is_input and e.complete and e.shaped_alike(e.replay.outputs[:1])):
        return None
    y, d_y = e.replay.outputs[0], e.replay.upstream[0]
    for axis in reversed(range(y.ndim)):
        if not sums_to_zero(e.numeric, axis) or sums_to_zero(e.hand, axis):
            continue
        if np.allclose(np.exp(y).sum(axis), 1) and _error_follows(e, [np.exp(y)], axis):
            cause = "For log-softmax, d_x = d_y - exp(y) * sum(d_y), and that sum is probably "
            cause += "missing or wrong."
        elif (y < 0).any() or not np.isin(y.sum(axis).round(4), (0, 1)).all():
            continue
        elif e.explained_by(d_y * y * (1 - y)):
            cause = f"It probably uses only the Jacobian's diagonal, y * (1 - y): {_SOFTMAX_RULE}."
        elif e.explained_by(d_y * y):
            cause = f"The subtraction of the row sum is probably missing: {_SOFTMAX_RULE}."
        elif any(
            e.explained_by(y * (d_y - (d_y * y).sum(other, keepdims=True)))
            for other in [None, *range(y.ndim)]
        ):
            cause = f"The sum is probably taken along the wrong axis: {_SOFTMAX_RULE}."
        elif _error_follows(e, [y], axis):
            cause = f"The row-sum term is probably wrong: {_SOFTMAX_RULE}."
        else:
            continue
        return Diagnosis("row sum", f"{SUBJECT} should sum to zero along each row. {cause}")
    return None


def attention_row_sum(e: Evidence) -> Diagnosis | None:
    """Softmax inside attention: adding one vector to every key must change nothing."""
    inputs = [c for c in e.measurement.comparisons if c.tensor.parameter is None]
    if len(inputs) != 3 or [c.passed for c in inputs] != [False, False, True] or e.wiring:
        return None
    query, key, _ = inputs
    if key.hand.ndim < 2 or not key.measured.all() or len(e.replay.arguments) != 1:
        return None
    if not sums_to_zero(key.numeric, -2) or sums_to_zero(key.hand, -2):
        return None
    # A misplaced transpose spoils those sums too, but it also mixes up the queries.
    upstream = e.replay.arguments[0]
    if not isinstance(upstream, np.ndarray) or upstream.shape[:-1] != query.hand.shape[:-1]:
        return None
    last_only = np.zeros_like(upstream)
    last_only[..., -1, :] = upstream[..., -1, :]
    if e.replay.run(arguments=(last_only,)).gradients[query.tensor][..., :-1, :].any():
        return None
    return Diagnosis(
        "row sum",
        f"The gradient of `{key.tensor.name}` should sum to zero over the positions, and does "
        f"not. The step back through softmax is probably wrong: {_SOFTMAX_RULE}.",
    )


def ignored_gain(e: Evidence) -> Diagnosis | None:
    """Set a gain back to all ones, and see whether that cures it."""
    if not e.is_input or not e.hand.ndim:
        return None
    for position, gain in enumerate(e.replay.parameters):
        if gain.value.size != e.hand.shape[-1] or gain.value.size < 2:
            continue
        cured = e.explained_by(e.numeric / gain.value.ravel())
        if not cured and _normalised_axes(e):
            plain = e.replay.fresh_copy()
            plain.parameters[position].value.fill(1)
            cured = measure_gradients(plain, e.comparison.rng, quick=True).passed
        if cured:
            return Diagnosis(
                "gain",
                f"{SUBJECT} is right only while `{gain.name}` is all ones. Backward should start "
                f"by multiplying the upstream gradient by `{gain.name}`, before any sum or mean.",
            )
    return None


def norm_term(e: Evidence) -> Diagnosis | None:
    if not (e.is_input and e.complete and e.shaped_alike(e.replay.outputs[:1])):
        return None
    x, ones = e.tensor.value, np.ones(e.hand.shape)
    for axis in reversed(range(x.ndim)):
        centres, scales = sums_to_zero(e.numeric, axis), axis in _normalised_axes(e)
        normed = x - x.mean(axis, keepdims=True) if centres else x
        if centres and _error_follows(e, [ones], axis):
            kind, shows, terms = "mean term", "the same all along each row", "mean"
        elif scales and _error_follows(e, [normed], axis):
            kind, terms = "variance term", "variance"
            shows = "proportional to the normalised input in each row"
        elif centres and scales and _error_follows(e, [ones, normed], axis):
            kind, terms = "mean and variance terms", "mean and the variance"
            shows = "a constant plus a multiple of the normalised input in each row"
        else:
            continue
        return Diagnosis(
            kind,
            f"{SUBJECT} has an error that is {shows}. What flows back through the {terms} is "
            "probably missing, or has the wrong size or sign.",
        )
    return None


def loss_offset(e: Evidence) -> Diagnosis | None:
    """Logits whose gradient is off by one number at the targets, and by another elsewhere."""
    if not (e.is_input and e.complete and e.replay.is_loss and e.hand.ndim):
        return None
    for ids in e.ids:
        if ids.shape != e.hand.shape[:-1] or not sums_to_zero(e.numeric, -1):
            continue
        live = np.broadcast_to(~e.numeric_is_zero.all(-1, keepdims=True), e.hand.shape)
        is_target = np.arange(e.hand.shape[-1]) == ids[..., None]
        if np.count_nonzero(live) < 4 or not (live & is_target).any():
            continue
        error = e.hand - e.numeric
        at_target, elsewhere = error[live & is_target].mean(), error[live & ~is_target].mean()
        if not e.explained_by(e.numeric + live * np.where(is_target, at_target, elsewhere)):
            continue
        if abs(elsewhere) < 1e-4 * abs(at_target):
            text = f"{SUBJECT} is wrong only at the targets, by a fixed amount. The `wanted` in "
            return Diagnosis("target term", text + "softmax - wanted is probably wrong there.")
        return Diagnosis(
            "smoothing",
            f"{SUBJECT} is off by a fixed amount at every class but the target. Label smoothing "
            "is probably in one pass and not in the other.",
        )
    return None


def row_factor(e: Evidence) -> Diagnosis | None:
    if not (e.is_input and e.complete and e.hand.ndim - 1 in _normalised_axes(e)):
        return None
    if e.hand.shape[-1] < 4 or not _error_follows(e, [e.numeric], -1):
        return None
    return Diagnosis(
        "row factor",
        f"{SUBJECT} is off by a different factor in each row. The division by the row's own "
        "standard deviation or length is probably missing or wrong.",
    )


def _normalised_axes(e: Evidence) -> list[int]:
    """The axes along which stretching the input does not move the output (but for an epsilon)."""
    if not e.complete:
        return []
    x, axes = e.tensor.value, []
    for axis in range(x.ndim):
        rows = x - x.mean(axis, keepdims=True) if sums_to_zero(e.numeric, axis) else x
        if x.shape[axis] > 1 and sums_to_zero(e.numeric * rows, axis, share=1e-2):
            axes.append(axis)
    return axes


def _error_follows(e: Evidence, shapes: list[Array], axis: int) -> bool:
    """In every row, is the error a mixture of these `shapes`, which are at right angles?"""
    length = e.hand.shape[axis]
    if (length - len(shapes)) * (e.hand.size // length) < 2:
        return False  # so few numbers that anything would fit
    error, predicted = e.hand - e.numeric, e.numeric.copy()
    for shape in shapes:
        squares = (shape * shape).sum(axis, keepdims=True)
        predicted += shape * (error * shape).sum(axis, keepdims=True) / np.maximum(squares, 1e-300)
    return e.explained_by(predicted)
