"""A mixture of experts, after Mixtral (Jiang and others, 2024): each token visits a few networks.

It departs from the paper in two ways. It adds the balancing loss of the Switch Transformer (Fedus
and others, 2022). And with top_k=1 the gate is by default not renormalised, since it would then
always be 1. As in Mixtral, an expert takes any number of tokens.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.layers.gated_feed_forward import GatedFeedForward
from numformer.layers.linear import Linear
from numformer.layers.softmax import Softmax
from numformer.layers.sums import as_rows, row_sum
from numformer.memory import is_remembering
from numformer.support.checks import check_experts, check_upstream, real_tokens


@dataclass(frozen=True)
class Routing:
    """What the router did in one forward pass: all that the balancing loss needs."""

    probs: Array  # (N, E)
    chosen: Array  # (N, k): the numbers of each token's experts
    real: Array  # (N,): False at the padding


class MixtureOfExperts(Layer):
    """y = the sum of gate * expert(x), over each token's `top_k` experts. (..., D) -> (..., D).

    The router's softmax gives each of the E experts a probability, and the largest are the gates.
    `renormalize` divides them by their sum; by default it does so if top_k is above 1. An expert
    is a GatedFeedForward, or what `expert(d_model, d_ff, rng=rng)` makes.

    After forward, `usage` has the share of the tokens that chose each expert, and `extra_loss` is
    balance * E * sum(usage * mean probability). Both leave out the tokens at which `hide` is True.
    """

    mixes = "features"
    scratch_names = ("routing", "usage", "slopes", "extra_loss")
    routing: Routing | None = None
    usage: Array | None = None

    def __init__(
        self,
        d_model: int,
        d_ff: int,
        num_experts: int,
        top_k: int,
        *,
        balance: float = 0.01,
        renormalize: bool | None = None,
        expert: Callable[..., Layer] = GatedFeedForward,
        rng: Seed = None,
    ) -> None:
        check_experts(num_experts, top_k, balance, renormalize)
        rng = np.random.default_rng(rng)
        self.top_k, self.balance = top_k, balance
        self.renormalize = top_k > 1 if renormalize is None else renormalize
        self.router = Linear(d_model, num_experts, bias=False, rng=rng)
        self.softmax = Softmax()
        self.experts = [expert(d_model, d_ff, rng=rng) for _ in range(num_experts)]

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        probs = as_rows(self.softmax.forward(self.router.forward(x)))  # (N, E)
        chosen = np.argsort(-probs, kind="stable")[:, : self.top_k]  # (N, k); at a tie, the first
        top = np.take_along_axis(probs, chosen, axis=1)
        total = row_sum(top) if self.renormalize else 1
        gates = top / total  # (N, k)

        visits = [np.nonzero(chosen == number) for number in range(len(self.experts))]
        outputs = np.empty((*chosen.shape, x.shape[-1]), probs.dtype)  # (N, k, D)
        for expert, (tokens, slots) in zip(self.experts, visits, strict=True):
            if len(tokens):
                outputs[tokens, slots] = expert.forward(as_rows(x)[tokens])
        y = np.einsum("nk,nkd->nd", gates, outputs)

        self.routing = Routing(probs, chosen, real_tokens(hide, x))
        self.usage, count = usage_in([self.routing])
        self.set_balancing_loss(self.routing, self.usage, count)
        self.remember(chosen, total, gates, visits, outputs, shape=x.shape)
        return y.reshape(x.shape)

    def backward(self, d_y: Array) -> Array:
        chosen, total, gates, visits, outputs = self.recall()
        check_upstream(d_y, self._output_shape)
        d_gates = np.einsum("nd,nkd->nk", as_rows(d_y), outputs)
        d_visits = np.einsum("nd,nk->nkd", as_rows(d_y), gates)  # first of outputs, then of inputs
        for expert, (tokens, slots) in zip(self.experts, visits, strict=True):
            if len(tokens):
                d_visits[tokens, slots] = expert.backward(d_visits[tokens, slots])
        via_experts = np.einsum("nkd->nd", d_visits).reshape(d_y.shape)  # x was used k times

        d_top = (d_gates - row_sum(d_gates * gates)) / total if self.renormalize else d_gates
        d_probs, self.routing = self.slopes.copy(), None  # (N, E)
        d_probs[np.arange(len(chosen))[:, None], chosen] += d_top  # the choice has no gradient
        d_scores = self.softmax.backward(d_probs.reshape(*d_y.shape[:-1], -1))
        return via_experts + self.router.backward(d_scores)

    def set_balancing_loss(self, routing: Routing, usage: Array, count: int) -> None:
        """`usage` is of `count` tokens, which may include those of other threads or layers."""
        # Usage has no gradient. So the loss is a weighted sum of the probabilities, and its
        # gradient is those weights.
        prices = self.balance * len(usage) * usage / count  # (E,)
        slopes = np.outer(routing.real, prices.astype(routing.probs.dtype))  # (N, E)
        self.extra_loss = float(np.vdot(slopes, routing.probs))
        if is_remembering():  # or an earlier pass may still need its own
            self.slopes = slopes


def usage_in(routings: Sequence[Routing]) -> tuple[Array, int]:
    """The share of all their real tokens that chose each expert, and the number of those tokens."""
    chosen = np.concatenate([routing.chosen[routing.real] for routing in routings])
    count = max(len(chosen), 1)
    return np.bincount(chosen.ravel(), minlength=routings[0].probs.shape[1]) / count, count
