"""The gradient of a stock Transformer's batch, found on every core at once.

A gradient is a sum over sentences. So the batch is cut into shards, each thread finds the gradient
of one, and the results are added. By default there is a shard for each core, or fewer for a small
batch. Dropout masks depend only on the seed, the step's number and the number of shards.
"""

import math
import operator
from typing import Any

import numpy as np

from numformer.core import PASSING, Array, Parameter, named_layers
from numformer.layers import CrossEntropy
from numformer.model import Transformer
from numformer.recording import is_recorded
from numformer.support.checks import check_batches, check_padding
from numformer.support.threads import core_count, for_each_sized, in_threads
from numformer.training.worker import Worker

_PYTHON_COST = 700_000  # the tokens * d_model**2 whose arithmetic takes as long as a pass's Python
_PASSING = {*PASSING, "weights"}  # no reason for new replicas


class Shards:
    def __init__(self, model: Transformer, criterion: CrossEntropy, count: int | None) -> None:
        self.model, self.criterion, self.count = model, criterion, count
        self.layers = [criterion, *(layer for _, layer in named_layers(model))]
        self.recorded = is_recorded(model) or is_recorded(criterion)
        self.makeup = self._makeup()
        # The first worker adds into the model's own gradients, and the others into copies.
        self.workers = [
            Worker(model, criterion, share_gradients=index == 0)
            for index in range(0 if self.recorded else count or core_count())
        ]

    def still_fits(self, model: object, criterion: object, count: int | None) -> bool:
        """Are the workers' replicas still like the model? This is far quicker than making them."""
        now, then = [model, criterion, *self._makeup()], [self.model, self.criterion, *self.makeup]
        return count == self.count and len(now) == len(then) and all(map(operator.is_, now, then))

    def learn(self, batch: list[Any], seed: int, step: int) -> float:
        """Put the batch's gradient into the model's Parameters, and return its loss."""
        shards, real_tokens = self._cut(batch)
        workers = self.workers[: len(shards)]

        def learn(index: int) -> float:
            workers[index].prepare(dropout_generator(seed, step, index))
            source_ids, decoder_input_ids, target_ids = shards[index]
            return workers[index].learn(source_ids, decoder_input_ids, target_ids, real_tokens)

        def gather(parameter: Parameter) -> None:
            for worker in workers[1:]:  # in a fixed order, so that rounding is repeatable
                parameter.grad += worker.twins[parameter].grad

        loss = sum(in_threads(learn, range(len(workers))))
        if len(workers) > 1:
            for_each_sized(gather, {p: p.value.size for p in workers[0].twins})
        return loss

    def loss(self, batch: list[Any]) -> float:
        shards, real_tokens = self._cut(batch)
        totals = in_threads(lambda i: self.workers[i].total_loss(*shards[i]), range(len(shards)))
        return sum(totals) / max(real_tokens, 1)

    def _cut(self, batch: list[Any]) -> tuple[list[list[Array]], int]:
        """The three arrays of each shard, and the number of targets that are not padding."""
        batch = [np.asarray(ids) for ids in batch]
        check_batches(*batch)
        if len(batch) != 3 or batch[1].shape != batch[2].shape:
            raise ValueError(
                "a Transformer needs source_ids, and decoder_input_ids and target_ids of the same "
                f"shape, not {' and '.join(str(ids.shape) for ids in batch)}"
            )
        targets = batch[2]
        check_padding(targets, self.criterion.ignore_id)
        count = min(
            self.count or useful_shards(targets.size, self.model.config.d_model), len(targets)
        )
        real_tokens = int(np.count_nonzero(targets != self.criterion.ignore_id))
        return [[ids[index::count] for ids in batch] for index in range(count)], real_tokens

    def _makeup(self) -> list[object]:
        found: list[object] = []
        for layer in self.layers:
            found += (type(layer).forward, type(layer).backward)
            for name, held in vars(layer).items():
                if name not in _PASSING:
                    found += held if isinstance(held, list) else (held,)
        return found


def dropout_generator(seed: int, step: int, shard: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(step, shard)))


def useful_shards(tokens: int, d_model: int) -> int:
    """How many threads a batch of this many tokens can keep busy."""
    # n threads share the arithmetic, but take turns to run Python: the time is about
    # arithmetic / n + python * n, which is least at n = sqrt(arithmetic / python).
    return max(1, min(core_count(), math.isqrt(tokens * d_model**2 // _PYTHON_COST)))
