"""The gradient of a batch of sequences, found on every core at once.

A gradient is a sum over examples, if no layer mixes them. So the batch is cut into shards, each
thread finds the gradient of one, and the results are added. Dropout masks depend only on the
seed, the step's number and the number of shards.

The experts' balancing loss is no such sum. With experts, all shards go forward, then their choices
are counted together, and then all go backward.
"""

import math
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing

import numpy as np

from numformer.core import Array, Layer, Parameter, named_layers
from numformer.memory import change_thread, forward_only
from numformer.model.balancing import balance_twins, mixtures
from numformer.support.threads import core_count, for_each_sized, in_threads
from numformer.swap import replica, same_value, shared, swapped_attributes

# The tokens * d_model**2 whose arithmetic takes as long as the part of a pass that threads cannot
# share. In a free-threaded Python, which has no lock, that part is far smaller.
_PYTHON_COST = 1_500_000 if getattr(sys, "_is_gil_enabled", lambda: True)() else 400_000
Twins = dict[Parameter, Parameter]
# From a model's layers and a shard to the loss of each pass, which is yielded between its forward
# and its backward. There is a backward only if the last argument is True.
Work = Callable[[list[Layer], list[Array], bool], Iterator[float]]


class Shards:
    """One batch, cut into `count` shards, or fewer if it has fewer rows."""

    def __init__(self, batch: list[Array], count: int, work: Work) -> None:
        count = min(count, len(batch[-1]))
        self.batches = [[array[index::count] for array in batch] for index in range(count)]
        self.work = work
        self.extra_loss = 0.0  # the part of the latest loss that is the experts'

    def learn(
        self,
        layers: list[Layer],
        weights: list[Parameter],
        spare: list[Twins],
        seeds: tuple[int, int],
    ) -> float:
        """Put the batch's gradient into the model, which is `layers[0]`. Returns the loss.

        The first thread runs the model, and each other one a replica, with gradients of its own.
        Those are kept in `spare` from step to step.
        """
        parameters = [weight for weight in weights if not weight.frozen]
        spare += [{} for _ in self.batches[1 + len(spare) :]]
        twins = [_refreshed(kept, parameters) for kept in spare[: len(self.batches) - 1]]
        frozen = {weight: weight for weight in weights if weight.frozen}
        teams = [layers, *(replica(layers, frozen | own) for own in twins)]

        def learn(index: int) -> Generator[float, None, None]:
            for parameter in twins[index - 1].values() if index else parameters:
                parameter.grad.fill(0)
            with swapped_attributes(seeded(teams[index], *seeds, index)):
                yield from self.work(teams[index], self.batches[index], True)

        def gather(parameter: Parameter) -> None:
            for own in twins:  # in a fixed order, so that rounding is repeatable
                parameter.grad += own[parameter].grad

        loss = self._run(teams, [learn(index) for index in range(len(teams))])
        if twins:
            for_each_sized(gather, {parameter: parameter.value.size for parameter in parameters})
        return loss

    def loss(self, model: Layer) -> float:
        teams = [[layer for _, layer in named_layers(shared(model).eval())] for _ in self.batches]

        def of_shard(index: int) -> Generator[float, None, None]:
            with forward_only():
                loss = sum(self.work(teams[index], self.batches[index], False))
                routings = {layer: layer.routing for layer in mixtures(teams[index])}
            for layer, routing in routings.items():  # which the end of the block has undone
                layer.routing = routing
            yield loss

        return self._run(teams, [of_shard(index) for index in range(len(teams))])

    def _run(self, teams: list[list[Layer]], works: list[Generator[float, None, None]]) -> float:
        if not mixtures(teams[0]):
            return sum(in_threads(sum, works))

        def go_backward(work: Iterator[float]) -> None:
            change_thread()
            next(work, None)

        for layer in mixtures(layer for team in teams for layer in team):
            layer.routing, layer.extra_loss = None, 0.0  # in case this forward passes it by
        with ExitStack() as waiting:  # after an error too, each puts back what it has swapped
            loss = sum(in_threads(next, [waiting.enter_context(closing(work)) for work in works]))
            self.extra_loss = balance_twins(teams)
            in_threads(go_backward, works)
        return loss + self.extra_loss


def _refreshed(twins: Twins, parameters: list[Parameter]) -> Twins:
    for parameter in twins.keys() - set(parameters):
        del twins[parameter]
    for parameter in parameters:
        if parameter not in twins or twins[parameter].value is not parameter.value:
            twins[parameter] = same_value(parameter)
    return twins


def seeded(
    layers: Iterable[Layer], seed: int, step: int, shard: int
) -> list[tuple[Layer, str, np.random.Generator]]:
    """The swaps that make all of these layers draw from one generator, which is this shard's."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(step, shard)))
    generator = np.random.Generator
    return [
        (layer, name, rng)
        for layer in layers
        for name, held in vars(layer).items()
        if isinstance(held, generator)
    ]


def useful_shards(tokens: int, d_model: int) -> int:
    """How many threads a batch of this many tokens can keep busy."""
    # n threads share the arithmetic, but take turns to run Python: the time is about
    # arithmetic / n + python * n, which is least at n = sqrt(arithmetic / python).
    return max(1, min(core_count(), math.isqrt(tokens * d_model**2 // _PYTHON_COST)))
