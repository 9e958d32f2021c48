"""One thread's part of a training step."""

import math
from collections.abc import Iterator

import numpy as np

from numformer.core import Array, named_layers
from numformer.layers import CrossEntropy, Dropout, Identity, SinusoidalPositions
from numformer.model import LanguageModel, Transformer
from numformer.swap import replicate

# Sizes, in elements, at which the arrays of a pass still fit in the processor's cache.
ACTIVATION_SIZE = 2**17
MIN_TOKENS = 512  # but with fewer rows than this, matrix products lose more than the cache gains
LOGITS_SIZE = 2**20
MIN_LOGIT_ROWS = 256

Sharded = Transformer | LanguageModel


class Worker:
    """A replica of a stock model, which shares its weights and keeps its own activations."""

    def __init__(self, model: Sharded, criterion: CrossEntropy, share_gradients: bool) -> None:
        self.vocab_size, self.d_model = model.output.weight.value.shape
        self.ignore_id = criterion.ignore_id
        self.criterion = CrossEntropy(criterion.label_smoothing, ignore_id=None)  # sees no padding
        self.body = replicate(model, share_gradients=share_gradients)
        self.twins = dict(zip(model.parameters(), self.body.parameters(), strict=True))
        pairs = zip(named_layers(model), named_layers(self.body), strict=True)
        self.layers = [(layer, twin) for (_, layer), (_, twin) in pairs]
        self.dropouts = [twin for _, twin in self.layers if isinstance(twin, Dropout)]
        for layer, twin in self.layers:
            if isinstance(layer, SinusoidalPositions):
                vars(twin)["table"] = layer.table  # in case someone writes into it
        # The logits are by far the largest array of a step. With the last layer taken off, the
        # body stops short of them, and they can be made for real tokens only, a few at a time.
        self.output = self.body.output
        vars(self.body)["output"] = Identity()

    def prepare(self, rng: np.random.Generator) -> None:
        """Clear the gradients, and have all dropout draw from `rng`."""
        self._follow_model(may_train=True)
        for twin in self.twins.values():
            twin.grad.fill(0)
        for dropout in self.dropouts:
            dropout.rng = rng

    def learn(self, inputs: list[Array], target_ids: Array, real_tokens: int) -> float:
        """Add these sentences' share of the gradient of a batch with `real_tokens` targets.

        Returns their share of its loss.
        """
        loss = 0.0
        for sentences in self._passes(inputs):
            targets = target_ids[sentences]
            decoded = self.body.forward(*(ids[sentences] for ids in inputs))
            d_decoded = np.zeros_like(decoded)  # (B, T, D)
            for places in self._real_places(targets):
                share = len(places[0]) / real_tokens
                loss += share * self._mean_loss(decoded[places], targets[places])
                d_decoded[places] = self.output.backward(self.criterion.backward(share))
            self.body.backward(d_decoded)
        return loss

    def total_loss(self, inputs: list[Array], target_ids: Array) -> float:
        """The loss without dropout, summed over real tokens."""
        self._follow_model(may_train=False)
        loss = 0.0
        for sentences in self._passes(inputs):
            targets = target_ids[sentences]
            decoded = self.body.forward(*(ids[sentences] for ids in inputs))
            for places in self._real_places(targets):
                loss += len(places[0]) * self._mean_loss(decoded[places], targets[places])
        return loss

    def _mean_loss(self, decoded: Array, target_ids: Array) -> float:
        logits = self.output.forward(decoded)  # (N, V)
        return self.criterion.forward(logits, target_ids)

    def _follow_model(self, may_train: bool) -> None:
        for layer, twin_layer in self.layers:
            twin_layer.training = may_train and layer.training
        for parameter, twin in self.twins.items():
            twin.value = parameter.value  # in case an optimiser replaced the array

    def _passes(self, inputs: list[Array]) -> Iterator[slice]:
        """Gradients add up, so a large shard can go through the model in several passes."""
        tokens = max(MIN_TOKENS, ACTIVATION_SIZE // self.d_model)
        length = max(ids.shape[1] for ids in inputs)
        return _even_slices(len(inputs[0]), max(1, tokens // length))

    def _real_places(self, target_ids: Array) -> Iterator[tuple[Array, Array]]:
        """The (sentence, position) of every target that is not padding, in groups."""
        sentence, position = np.nonzero(target_ids != self.ignore_id)
        rows = max(MIN_LOGIT_ROWS, LOGITS_SIZE // self.vocab_size)
        return ((sentence[group], position[group]) for group in _even_slices(len(sentence), rows))


def _even_slices(length: int, most: int) -> Iterator[slice]:
    """Cut range(length) into as few equal slices as possible, each of at most `most`."""
    count = math.ceil(length / most)
    return (slice(i * length // count, (i + 1) * length // count) for i in range(count))
