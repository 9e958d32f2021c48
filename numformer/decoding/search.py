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
        ids = next_log_probs(stepper, ids, banned).argmax(axis=-1)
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
        count, width, length = beams.shape
        candidates = next_log_probs(stepper, beams[:, :, -1].ravel(), banned)  # (A * W, V)
        candidates += scores.reshape(-1, 1)
        chosen, scores = take_best(candidates.reshape(count, -1), beam_size)  # (A, W)
        parents, tokens = np.divmod(chosen, candidates.shape[-1])
        parent_rows = np.arange(count)[:, None] * width + parents
        beams = np.dstack([beams.reshape(-1, length)[parent_rows], tokens])

        # Those that just ended compete for the best score, and leave the beam.
        finished = np.where(tokens == END_ID, scores / penalty[length], -np.inf)
        for row in np.flatnonzero(finished.max(axis=1) > best_score[active]):
            best_score[active[row]] = finished[row].max()
            best[active[row]] = beams[row, finished[row].argmax(), 1:-1].tolist()
        scores[tokens == END_ID] = -np.inf

        # Log probabilities only fall, so no continuation can score more than `hope`.
        limit = np.asarray(limits)[active]
        hope = scores.max(axis=1) / penalty[limit]
        going_on = (hope > best_score[active]) & (length < limit)
        if cut_short is not None:
            cut_short += active[(hope > best_score[active]) & ~going_on].tolist()
        for row in np.flatnonzero(~going_on & (best_score[active] == -np.inf)):
            best[active[row]] = beams[row, scores[row].argmax(), 1:].tolist()
        active, beams, scores = active[going_on], beams[going_on], scores[going_on]
        stepper.reorder(parent_rows[going_on].ravel())
    return best


def next_log_probs(stepper: Stepper, ids: Array, banned: Sequence[int]) -> Array:
    """(N, V). The log softmax of the next token's logits, and -inf for banned tokens."""
    logits = stepper.step(ids)
    log_probs: Array = logits - row_max(logits)
    log_probs -= np.log(row_sum(np.exp(log_probs)))
    log_probs[:, list(banned)] = -np.inf
    return log_probs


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
