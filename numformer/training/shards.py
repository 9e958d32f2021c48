"""The gradient of a stock model's batch, found on every core at once.

A gradient is a sum over sentences. So the batch is cut into shards, each thread finds the gradient
of one, and the results are added. By default there is a shard for each core, or fewer for a small
batch. Dropout masks depend only on the seed, the step's number and the number of shards.
"""

import math
import operator
from itertools import chain
from typing import Any

import numpy as np

from numformer.core import PASSING, Array, Layer, Parameter, named_layers
from numformer.layers import CrossEntropy
from numformer.model import Transformer
from numformer.recording import is_recorded
from numformer.support.checks import check_batches, check_padding
from numformer.support.threads import core_count, for_each_sized, in_threads
from numformer.training.worker import Sharded, Worker

_PYTHON_COST = 700_000  # the tokens * d_model**2 whose arithmetic takes as long as a pass's Python
_PASSING = {*PASSING, "weights"}  # no reason for new replicas


class Shards:
    def __init__(self, model: Sharded, criterion: CrossEntropy, count: int | None) -> None:
        self.model, self.criterion, self.count = model, criterion, count
        self.recorded = is_recorded(model) or is_recorded(criterion)
        self.makeup = _Makeup([criterion, *(layer for _, layer in named_layers(model))])
        self.sizes = {parameter: parameter.value.size for parameter in model.parameters()}
        # The first worker adds into the model's own gradients, and the others into copies.
        self.workers = [
            Worker(model, criterion, share_gradients=index == 0)
            for index in range(0 if self.recorded else count or core_count())
        ]

    def learn(self, batch: list[Any], seed: int, step: int) -> float:
        """Put the batch's gradient into the model's Parameters, and return its loss."""
        shards, real_tokens = self._cut(batch)
        workers = self.workers[: len(shards)]

        def learn(index: int) -> float:
            workers[index].prepare(dropout_generator(seed, step, index))
            return workers[index].learn(*shards[index], real_tokens)

        def gather(parameter: Parameter) -> None:
            for worker in workers[1:]:  # in a fixed order, so that rounding is repeatable
                parameter.grad += worker.twins[parameter].grad

        loss = sum(in_threads(learn, range(len(workers))))
        if len(workers) > 1:
            for_each_sized(gather, self.sizes)
        return loss

    def loss(self, batch: list[Any]) -> float:
        shards, real_tokens = self._cut(batch)
        totals = in_threads(lambda i: self.workers[i].total_loss(*shards[i]), range(len(shards)))
        return sum(totals) / max(real_tokens, 1)

    def _cut(self, batch: list[Any]) -> tuple[list[tuple[list[Array], Array]], int]:
        """The inputs and targets of each shard, and the number of targets that are not padding."""
        batch = [np.asarray(ids) for ids in batch]
        check_batches(*batch)
        *inputs, targets = batch
        translates = isinstance(self.model, Transformer)
        if len(inputs) != 1 + translates or inputs[-1].shape != targets.shape:
            wanted = "source_ids, and decoder_input_ids" if translates else "ids"
            raise ValueError(
                f"a {type(self.model).__name__} needs {wanted} and target_ids of the same "
                f"shape, not {' and '.join(str(ids.shape) for ids in batch)}"
            )
        check_padding(targets, self.criterion.ignore_id)
        count = min(
            self.count or useful_shards(targets.size, self.model.config.d_model), len(targets)
        )
        real_tokens = int(np.count_nonzero(targets != self.criterion.ignore_id))
        rows = [slice(index, None, count) for index in range(count)]
        return [([ids[some] for ids in inputs], targets[some]) for some in rows], real_tokens


class _Makeup:
    """What some layers are made of now. It is compared at every step, so the loops run in C."""

    def __init__(self, layers: list[Layer]) -> None:
        self.layers, self.classes = layers, list({type(layer) for layer in layers})
        names = [({"forward", "backward", *vars(layer)} - _PASSING, layer) for layer in layers]
        self.dicts = [vars(layer) for some, layer in names for _ in some]
        self.names = [name for some, _ in names for name in some]
        self.lists = [
            held for layer in layers for held in vars(layer).values() if type(held) is list
        ]
        self.then = self._now()

    def has_changed(self) -> bool:
        now = self._now()
        return len(now) != len(self.then) or not all(map(operator.is_, now, self.then))

    def _now(self) -> list[object]:
        return [
            *map(type, self.layers),
            *(method for cls in self.classes for method in (cls.forward, cls.backward)),
            *map(dict.get, self.dicts, self.names),
            *chain(*self.lists),
        ]


def dropout_generator(seed: int, step: int, shard: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(step, shard)))


def useful_shards(tokens: int, d_model: int) -> int:
    """How many threads a batch of this many tokens can keep busy."""
    # n threads share the arithmetic, but take turns to run Python: the time is about
    # arithmetic / n + python * n, which is least at n = sqrt(arithmetic / python).
    return max(1, min(core_count(), math.isqrt(tokens * d_model**2 // _PYTHON_COST)))
