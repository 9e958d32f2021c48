"""One training step: forward, loss, backward and update, on every core."""

import math

import numpy as np

from numformer.core import Array, Parameter
from numformer.model import Transformer
from numformer.optim import Optimizer, clip_gradients
from numformer.support.checks import check_batches, check_sizes
from numformer.support.special_tokens import PAD_ID
from numformer.support.threads import core_count, for_each_sized, in_threads
from numformer.training.allocator import keep_freed_memory
from numformer.training.worker import Worker

_PYTHON_COST = 700_000  # the tokens * d_model**2 whose arithmetic takes as long as a pass's Python


class Trainer:
    """Gives the update of `forward`, `backward` and `optimizer.step()`, only sooner.

    A gradient is a sum over sentences. So the batch is cut into `shards`, each thread finds the
    gradient of one, and the results are added. By default there is a shard for each core, or fewer
    for a small batch. Dropout masks depend only on `seed`, the step's number and the shards.

    The Trainer copies the model's structure, so swap any layers before you make it.
    """

    def __init__(
        self,
        model: Transformer,
        optimizer: Optimizer,
        label_smoothing: float = 0.0,
        *,
        clip_norm: float = math.inf,
        shards: int | None = None,
        seed: int = 0,
    ) -> None:
        if shards is not None:
            check_sizes(shards=shards)
        keep_freed_memory()
        self.model = model
        self.optimizer = optimizer
        self.clip_norm = clip_norm
        self.shards = shards
        self.seed = seed
        self.steps = 0
        self._parameters = model.parameters()
        # The first worker adds into the model's own gradients, and the others into copies.
        self._workers = [
            Worker(model, label_smoothing, share_gradients=index == 0)
            for index in range(shards or core_count())
        ]

    def step(self, source_ids: Array, decoder_input_ids: Array, target_ids: Array) -> float:
        """Learn from one batch, and return its loss before the update.

        Afterwards each `Parameter.grad` holds this batch's gradient. If the loss or the gradient
        is not finite, the weights stay as they are and FloatingPointError is raised.
        """
        batch = _checked(source_ids, decoder_input_ids, target_ids)
        workers = self._workers_for(batch)
        real_tokens = int(np.count_nonzero(batch[2] != PAD_ID))

        def learn(index: int) -> float:
            seeds = np.random.SeedSequence(self.seed, spawn_key=(self.steps, index))
            workers[index].prepare(self.model.training, np.random.default_rng(seeds))
            source, decoder_input, target = (ids[index :: len(workers)] for ids in batch)
            return workers[index].learn(source, decoder_input, target, real_tokens)

        def gather(parameter: Parameter) -> None:
            for worker in workers[1:]:  # in a fixed order, so that rounding is repeatable
                parameter.grad += worker.twins[parameter].grad

        loss = sum(in_threads(learn, range(len(workers))))
        if len(workers) > 1:
            for_each_sized(gather, {p: p.value.size for p in self._parameters})
        norm = clip_gradients(self._parameters, self.clip_norm)
        if not math.isfinite(loss + norm):
            raise FloatingPointError(f"the loss is {loss:.4g} and the gradient's norm {norm:.4g}")
        self.optimizer.step()
        self.steps += 1
        return loss

    def loss(self, source_ids: Array, decoder_input_ids: Array, target_ids: Array) -> float:
        """The loss of one batch with dropout off. Nothing is learned."""
        batch = _checked(source_ids, decoder_input_ids, target_ids)
        workers = self._workers_for(batch)

        def total_loss(index: int) -> float:
            return workers[index].total_loss(*[ids[index :: len(workers)] for ids in batch])

        real_tokens = int(np.count_nonzero(batch[2] != PAD_ID))
        return sum(in_threads(total_loss, range(len(workers)))) / max(real_tokens, 1)

    def _workers_for(self, batch: list[Array]) -> list[Worker]:
        shards = self.shards or useful_shards(batch[2].size, self.model.config.d_model)
        return self._workers[: min(shards, len(batch[2]))]


def useful_shards(tokens: int, d_model: int) -> int:
    """How many threads a batch of this many tokens can keep busy."""
    # n threads share the arithmetic, but take turns to run Python: the time is about
    # arithmetic / n + python * n, which is least at n = sqrt(arithmetic / python).
    return max(1, min(core_count(), math.isqrt(tokens * d_model**2 // _PYTHON_COST)))


def _checked(*arrays: Array) -> list[Array]:
    batch = [np.asarray(ids) for ids in arrays]
    check_batches(*batch)
    if batch[1].shape != batch[2].shape:
        raise ValueError(
            "decoder_input_ids and target_ids must have the same shape, "
            f"not {batch[1].shape} and {batch[2].shape}"
        )
    return batch
