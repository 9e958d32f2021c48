"""Choosing a translation, given a model that scores the next token.

Both searches take `limits`, the most tokens that each sentence may have with its end token,
and return each sentence's ids without start or end token.
"""

from collections.abc import Sequence

import numpy as np

from numformer.core import Array
from numformer.decoding.steppers import Stepper
from numformer.layers.sums import row_max, row_sum
from numformer.support.special_tokens import END_ID, PAD_ID, START_ID

NEVER_WRITTEN = (PAD_ID, START_ID)


def greedy_search(
    stepper: Stepper, limits: Sequence[int], *, banned: Sequence[int] = NEVER_WRITTEN
) -> list[list[int]]:
    """Take the likeliest token at every step."""
    outputs: list[list[int]] = [[] for _ in limits]
    active = np.arange(len(limits))  # the sentences still being written
    ids = np.full(len(limits), START_ID)
    while len(active):
        ids = likeliest(stepper.step(ids), banned)
        going_on = []
        for row, (sentence, token) in enumerate(zip(active.tolist(), ids.tolist(), strict=True)):
            if token != END_ID:
                outputs[sentence].append(token)
                if len(outputs[sentence]) < limits[sentence]:
                    going_on.append(row)
        rows = np.array(going_on, dtype=int)
        active, ids = active[rows], ids[rows]
        stepper.reorder(rows)
    return outputs


def beam_search(
    stepper: Stepper,
    limits: Sequence[int],
    beam_size: int,
    *,
    length_penalty: float = 1.0,
    banned: Sequence[int] = NEVER_WRITTEN,
    cut_short: list[int] | None = None,
) -> list[list[int]]:
    """Follow the `beam_size` likeliest beginnings of each sentence.

    A finished translation scores its log probability over ((5 + length) / 6) ** length_penalty.
    If none finishes within the limit, the likeliest unfinished one is returned. A sentence is added
    to `cut_short` if, at its limit, an unfinished translation was ahead of every finished one.
    """
    if beam_size < 1 or not length_penalty >= 0:
        raise ValueError(
            "beam_size must be at least 1 and length_penalty at least 0, "
            f"not {beam_size} and {length_penalty}"
        )
    penalty = ((5 + np.arange(max(limits, default=0) + 1)) / 6) ** length_penalty  # by length
    best: list[list[int]] = [[] for _ in limits]
    best_score = np.full(len(limits), -np.inf)

    # A is the number of active sentences, and W the width of the beam, at first 1.
    active = np.arange(len(limits))  # (A,)
    beams = np.full((len(limits), 1, 1), START_ID)  # (A, W, tokens so far)
    scores = np.zeros((len(limits), 1), np.float32)  # (A, W) log probabilities
    while len(active):
        length = beams.shape[2]
        alive = scores > -np.inf  # the stepper has a row for each of these
        logits = stepper.step(beams[alive, -1])  # (N, V)
        parent_rows, tokens, scores = best_next(logits, alive, scores, beam_size, banned)  # (A, W)
        beams = np.dstack([beams[alive][parent_rows], tokens])

        # Those that just ended compete for the best score, and leave the beam.
        finished = np.where(tokens == END_ID, scores / penalty[length], -np.inf)
        for row in np.flatnonzero(finished.max(axis=1) > best_score[active]):
            best_score[active[row]] = finished[row].max()
            best[active[row]] = beams[row, finished[row].argmax(), 1:-1].tolist()
        scores[tokens == END_ID] = -np.inf

        # Log probabilities only fall, so no continuation can score more than `hope`.
        limit = np.asarray(limits)[active, None]
        hope = scores / penalty[limit]  # (A, W)
        hopeful = hope > best_score[active, None]
        alive = hopeful & (length < limit)
        going_on = alive.any(axis=1)
        if cut_short is not None:
            cut_short += active[hopeful.any(axis=1) & ~going_on].tolist()
        for row in np.flatnonzero(~going_on & (best_score[active] == -np.inf)):
            best[active[row]] = beams[row, scores[row].argmax(), 1:].tolist()
        scores[~alive] = -np.inf
        active, beams, scores = active[going_on], beams[going_on], scores[going_on]
        stepper.reorder(parent_rows[alive])
    return best


def likeliest(logits: Array, banned: Sequence[int]) -> Array:
    """Each row's best token that is not banned. Softmax keeps the order, so it is not needed."""
    ids: Array = logits.argmax(axis=-1)
    for row in np.flatnonzero(np.isin(ids, banned)):
        allowed = np.delete(np.arange(logits.shape[-1]), banned)
        ids[row] = allowed[logits[row, allowed].argmax()]
    return ids


def best_next(
    logits: Array, alive: Array, scores: Array, count: int, banned: Sequence[int]
) -> tuple[Array, Array, Array]:
    """Each sentence's `count` likeliest ways to go on, as rows of `logits`, tokens and scores."""
    rows = alive.cumsum().reshape(alive.shape) - 1  # (A, W)
    # A token's log probability is its logit, less the log_sum_exp of its row.
    start = scores - log_sum_exp(logits)[rows]  # (A, W)
    candidates = logits[rows]  # (A, W, V)
    candidates += start[..., None]
    candidates[~alive] = candidates[..., list(banned)] = -np.inf
    chosen, scores = take_best(candidates.reshape(len(rows), -1), count)
    parents, tokens = np.divmod(chosen, logits.shape[-1])
    return np.take_along_axis(rows, parents, axis=1), tokens, scores


def log_sum_exp(logits: Array) -> Array:
    """(N, V) -> (N,). With each row's peak taken out first, exp cannot overflow."""
    peak = row_max(logits)
    shifted = logits - peak
    total: Array = peak + np.log(row_sum(np.exp(shifted, out=shifted)))
    return total[:, 0]


def take_best(candidates: Array, count: int) -> tuple[Array, Array]:
    """The columns and values of each row's `count` largest entries, which may be struck out."""
    count = min(count, candidates.shape[1])
    if count > 16:  # each pass below reads all the candidates, so many passes cost too much
        best = np.sort(np.argpartition(candidates, -count, axis=1)[:, -count:], axis=1)
        order = np.argsort(-np.take_along_axis(candidates, best, 1), axis=1, kind="stable")
        best = np.take_along_axis(best, order, 1)
        return best, np.take_along_axis(candidates, best, 1)
    rows = np.arange(len(candidates))
    columns, values = [], []
    for _ in range(count):  # for a few, far faster than sorting
        columns.append(candidates.argmax(axis=1))
        values.append(candidates[rows, columns[-1]])
        candidates[rows, columns[-1]] = -np.inf
    return np.column_stack(columns), np.column_stack(values)
