"""Chapters 22 and 23: a gradient through a choice, and a gradient through time."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from numformer.core import Array
from numformer.exercises.catalogue import cases
from numformer.exercises.syllabus.form import exercise, function_case, layer_case
from numformer.exercises.syllabus.later_answers import Experts, RunningSum, balancing_loss
from numformer.gradcheck.cases import Case, case
from numformer.layers import DeltaRuleLoop, Linear


def _mixture(cls: Any, rng: Generator, count: int, top_k: int, rows: int) -> Case:
    return case(cls(3, count, top_k, rng=rng), rng.normal(size=(rows, 3)))


class _Counting(Linear):
    """Its output shows how many rows it was given."""

    def forward(self, x: Array) -> Array:
        return super().forward(x) + len(x)


def _with_counting(cls: Any, rng: Generator) -> Case:
    built = _mixture(cls, rng, count=4, top_k=2, rows=7)
    built.layer.experts = [_Counting(3, 3, rng=rng) for _ in range(4)]
    return built


experts = exercise(
    "experts",
    chapter=22,
    task="""
    Write a mixture of E experts. x and y are (N, D). To keep it small, an expert is one Linear.

        probs = softmax(router(x))                          (N, E)
        gates = a row's top_k probs, divided by their sum
        y     = the sum of gate * expert(x), over that row's top_k experts

    Run each expert at most once, on the rows that chose it. An expert may get no row at all. There
    are no ties, and there is no balancing loss. backward returns d_x.
    """,
    hints=(
        "Hold the choice still: it has no gradient. Then x has two roads to y, through the experts "
        "and through the gates.",
        "It is easiest with a mask is_chosen, (N, E), and gates of that shape, which are 0 for the "
        "others. Expert e gets x[is_chosen[:, e]]. Keep its output for the gate's gradient.",
        "An expert's upstream gradient is gate * d_y, and d_gate = (d_y * output).sum(-1). With "
        "total, the sum of the chosen probs, d_probs = is_chosen * (d_gates - (d_gates * "
        "gates).sum(-1, keepdims=True)) / total.",
    ),
    solution=[Experts],
    cases=[
        layer_case(
            Experts,
            "2 experts, which every row chooses",
            partial(_mixture, count=2, top_k=2, rows=5),
            "Here the gates are the softmax of the router's output. Add up both experts' shares.",
        ),
        layer_case(
            Experts,
            "2 of 4 experts",
            partial(_mixture, count=4, top_k=2, rows=9),
            "Choose the largest probabilities of each row, and divide them by their sum.",
        ),
        layer_case(
            Experts,
            "3 of 8 experts for 2 rows, so that some get none",
            partial(_mixture, count=8, top_k=3, rows=2),
            "Use self.top_k. Leave an expert with no rows out of both passes.",
        ),
        layer_case(
            Experts,
            "experts that add the number of their rows to their output",
            _with_counting,
            "Call each expert once, with all of its own rows and no others.",
            edge=True,
        ),
    ],
)


def _routed(top_k: int, hidden: int = 0, unused: int = 0) -> tuple[Array, Array, Array]:
    exps = np.exp(np.random.default_rng(22).normal(size=(7, 4)))
    exps[:, 4 - unused :] /= 1000
    chosen = np.argsort(-exps)[:, :top_k]
    return exps / exps.sum(axis=1, keepdims=True), chosen, np.arange(7) >= 7 - hidden


balancing = exercise(
    "balancing",
    chapter=22,
    task="""
    Find the balancing loss of N tokens and E experts, and its gradient.

        probs    (N, E)   the router's probabilities
        chosen   (N, k)   the numbers of each token's experts
        hide     (N,)     True at the padding; at least one token is real

    The loss is E * sum(usage * mean_probs). An expert's usage is the share of the real tokens that
    chose it, and mean_probs is the mean of the real tokens' rows.

    Return (loss, d_probs). d_probs is (N, E).
    """,
    hints=(
        "usage comes from counting, so it has no gradient. What is left is a weighted sum of the "
        "probabilities.",
        "np.bincount(numbers, minlength=E) counts. Divide by the number of real tokens, so that "
        "usage adds up to k.",
        "With n real tokens, each real row of d_probs is E * usage / n. The other rows are 0.",
    ),
    solution=[balancing_loss],
    cases=[
        function_case(
            balancing_loss,
            "one expert for each token",
            _routed(1),
            "Return (loss, d_probs). `hide` is True at the padding. Count with np.bincount, since "
            "`counts[chosen] += 1` counts a repeated number once. Then check E and 1 / N.",
        ),
        function_case(
            balancing_loss,
            "two experts for each token",
            _routed(2),
            "Divide the counts by the number of tokens, and not by the number of choices.",
        ),
        function_case(
            balancing_loss,
            "padding",
            _routed(2, hidden=3),
            "Leave the padding out of the counts, out of the mean, and out of the gradient.",
        ),
        function_case(
            balancing_loss,
            "a last expert that no token chose",
            _routed(2, unused=1),
            "Its usage is 0. np.bincount needs minlength.",
        ),
    ],
)


def _summed(cls: Any, rng: Generator, length: int) -> Case:
    return case(cls(), *rng.normal(size=(2, length, 3)), rng.normal(size=(length, 2)))


running_sum = exercise(
    "running_sum",
    chapter=23,
    task="""
    Write attention without its softmax, as a memory S of shape (d, e) that starts at zero:

        S      = S + outer(key[t], value[t])
        out[t] = query[t] @ S

    query and key are (T, d), and value and out are (T, e). backward returns
    (d_query, d_key, d_value).

    The check sees only the numbers. But the point is to need no (T, T) array: carry S forward, and
    its gradient back.
    """,
    hints=(
        "Each token's S is read by that token, and handed on to the next. So its gradient is a "
        "running sum too, which begins at the last token.",
        "d_S has the shape of S. d_query[t] needs S as it was at token t, so keep every S. "
        "Write S = S + ..., because with += every S that you kept is the same array.",
        "Going back: d_S += outer(query[t], d_out[t]). Then d_key[t] = d_S @ value[t], d_value[t] "
        "= key[t] @ d_S, and d_query[t] = S_t @ d_out[t].",
    ),
    solution=[RunningSum],
    cases=[
        layer_case(
            RunningSum, "one token", partial(_summed, length=1), "The query reads after the write."
        ),
        layer_case(
            RunningSum,
            "5 tokens",
            partial(_summed, length=5),
            "One token works. Add to S, and do not replace it.",
        ),
    ],
)


def _with_ones(cls: Any, rng: Generator, length: int, places: tuple[int, ...]) -> Case:
    """The inputs at these places are all 1."""
    layer, inputs, _ = cases.delta(cls, rng, (length,))
    return case(layer, *(np.ones_like(x) if n in places else x for n, x in enumerate(inputs)))


delta_rule = exercise(
    "delta_rule",
    chapter=23,
    task="""
    Write the gated delta rule as a loop. The memory S, (d, e), starts at zero. For each token t:

        S      = decay[t] * S
        S      = S + beta[t] * outer(key[t], value[t] - key[t] @ S)
        out[t] = query[t] @ S

    query and key are (..., T, d), value and out are (..., T, e), and beta and decay are (..., T).
    Each place on the leading axes has its own S. The first cases have no such axes.

    backward returns (d_query, d_key, d_value, d_beta, d_decay).
    """,
    hints=(
        "Go through the tokens from last to first, and carry d_S. In one step, key is used twice, "
        "and so is the faded S.",
        "For each token, keep S as it came in, the error, and S as it went out. With "
        "x[..., t, None, :], a token is a (1, width) row, and @ works on any leading axes.",
        "With rows: d_S += q.T @ d_o, then d_error = beta * k @ d_S, and d_faded = d_S - k.T @ "
        "d_error. d_k = beta * error @ d_S.T - d_error @ faded.T. The token before gets "
        "decay * d_faded.",
    ),
    solution=[DeltaRuleLoop],
    cases=[
        layer_case(
            DeltaRuleLoop,
            "one token",
            partial(_with_ones, length=1, places=()),
            "The memory is empty, so the error is the value. The query reads after the write.",
        ),
        layer_case(
            DeltaRuleLoop,
            "4 tokens, with beta and decay at 1",
            partial(_with_ones, length=4, places=(3, 4)),
            "One token works. Write the error, value - key @ S, and not the value.",
        ),
        layer_case(
            DeltaRuleLoop,
            "5 tokens",
            partial(cases.delta, shape=(5,)),
            "Let S fade first. The error is that of the faded S.",
        ),
        layer_case(
            DeltaRuleLoop,
            "a batch, with several heads",
            partial(cases.delta, shape=(2, 6, 5)),
            "One text works. Count the axes from the end.",
        ),
    ],
)

EXERCISES = (experts, balancing, running_sum, delta_rule)
