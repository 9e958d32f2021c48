"""Training steps whose loss is made from the log probabilities of answers: DPO's and GRPO's.

A batch begins with `ids` and `answer`, as `layers.AnswerLogProbability` takes them. Both losses
are means, so a batch is cut into shards for the threads, and a shard into passes that fit in
memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from numformer.core import Array, Layer
from numformer.layers import ClippedPolicyLoss, DPOLoss, Identity, TokenLogProbability
from numformer.memory import forward_only
from numformer.model.balancing import padding_after
from numformer.support.allocator import keep_freed_memory
from numformer.support.threads import in_threads
from numformer.swap import shared, swapped_attributes
from numformer.training.shards import Shards, useful_shards
from numformer.training.trainer import Trainer
from numformer.training.worker import passes, passes_of


class Policy(Layer):
    """A LanguageModel, as the log probability of each token of the answers. It is 0 elsewhere.

    ids, `answer` and the output are (..., T). Logits are made only where an answer needs them.
    """

    mixes = "positions"

    def __init__(self, model: Any) -> None:
        self.model, self.tokens = model, TokenLogProbability()

    def logits(self, ids: Array, answer: Array) -> Array:
        """Those that predict the N tokens of the answers, (N, V)."""
        ids, answer = (array.reshape(-1, array.shape[-1]) for array in (ids, answer))
        output = self.model.output
        scored = answer[:, 1:]  # a token is predicted at the position before it
        with swapped_attributes([(self.model, "output", body := Identity())]):
            padding = padding_after(self.model, scored)
            decoded = self.model.forward(ids[:, :-1], **padding)  # (B, T - 1, D)
        self.remember(body, scored, answer.shape, decoded.shape)
        return output.forward(decoded[scored])

    def forward(self, ids: Array, answer: Array) -> Array:
        found = self.tokens.forward(self.logits(ids, answer), ids[answer])  # (N,)
        log_probs = np.zeros(ids.shape, found.dtype)
        log_probs[answer] = found
        return log_probs

    def backward(self, d_log_probs: Array) -> None:
        body, scored, flat_shape, shape = self.recall()
        d_found = d_log_probs.reshape(flat_shape)[:, 1:][scored]  # (N,)
        d_rows = self.model.output.backward(self.tokens.backward(d_found))  # (N, D)
        d_decoded = np.zeros(shape, d_rows.dtype)
        d_decoded[scored] = d_rows
        with swapped_attributes([(self.model, "output", body)]):
            self.model.backward(d_decoded)


def log_probabilities(model: Any, ids: Array, answer: Array) -> Array:
    """What `Policy` gives, with dropout off and nothing remembered, on every core."""
    keep_freed_memory()  # before the threads begin, or each would get a heap of its own
    d_model, log_probs = model.config.d_model, np.zeros(ids.shape)

    def of_shard(rows: Array) -> None:
        policy = Policy(shared(model).eval())
        with forward_only():
            for some in passes(len(rows), ids[0].size, d_model):
                log_probs[rows[some]] = policy.forward(ids[rows[some]], answer[rows[some]])

    count = min(useful_shards(ids.size, d_model), len(ids))
    in_threads(of_shard, np.array_split(np.arange(len(ids)), count))
    return log_probs


class AnswerTrainer(Trainer, ABC):
    """A Trainer for a stock LanguageModel. `criterion` has the settings of the loss."""

    model: Any

    @abstractmethod
    def _count(self, answer: Array) -> int:
        """How many things the loss is a mean of."""

    @abstractmethod
    def _loss(self, log_probs: Array, share: float, *batch: Array) -> tuple[float, Array]:
        """One pass's share of the loss, and the gradient of that for `log_probs`."""

    def _learn(self, arrays: list[Any], options: dict[str, Any]) -> float:
        work = partial(self._work, total=self._count(arrays[1]))
        shards = Shards(arrays, self.shards or useful_shards(arrays[0].size, self._width), work)
        loss = shards.learn(self._layers, self._weights, self._spare, (self.seed or 0, self.steps))
        self.extra_loss = shards.extra_loss
        return loss

    def _work(
        self, layers: list[Layer], shard: list[Array], learning: bool, total: int
    ) -> Iterator[float]:
        policy = Policy(layers[0])
        for ids, answer, *rest in passes_of(layers, shard, shard[0][0].size, self._width):
            share = self._count(answer) / total
            loss, d_log_probs = self._loss(policy.forward(ids, answer), share, answer, *rest)
            yield loss
            policy.backward(d_log_probs)

    @property
    def _width(self) -> int:
        return self.model.config.d_model


class DPOTrainer(AnswerTrainer):
    """`step(ids, answer, reference)`. The first two are (B, 2, T): a chosen and a rejected text.

    `reference` has the reference model's log probabilities of the answers, (B, 2).
    """

    criterion: DPOLoss

    def _count(self, answer: Array) -> int:
        return len(answer)

    def _loss(self, log_probs: Array, share: float, *batch: Array) -> tuple[float, Array]:
        _, reference = batch
        criterion, (chosen, rejected) = shared(self.criterion), log_probs.sum(axis=-1).T
        loss = criterion.forward(
            chosen, rejected, reference_chosen=reference[:, 0], reference_rejected=reference[:, 1]
        )
        d_sums = np.column_stack(criterion.backward(share))  # (B, 2)
        return share * loss, np.broadcast_to(d_sums[..., None], log_probs.shape)


class GRPOTrainer(AnswerTrainer):
    """`step(ids, answer, old, reference, advantages)`, as `layers.ClippedPolicyLoss` has them."""

    criterion: ClippedPolicyLoss

    def _count(self, answer: Array) -> int:
        return int(answer.sum())

    def _loss(self, log_probs: Array, share: float, *batch: Array) -> tuple[float, Array]:
        answer, old, reference, advantages = batch
        criterion = shared(self.criterion)  # each thread needs a memory of its own
        loss = criterion.forward(
            log_probs, old=old, reference=reference, advantages=advantages, answer=answer
        )
        return share * loss, criterion.backward(share)
