"""One thread's part of a training step."""

from collections.abc import Iterator

import numpy as np

from numformer.core import Array, Layer
from numformer.layers import CrossEntropy, Identity, MixtureOfExperts
from numformer.mixing import is_built_in
from numformer.model import T5, LanguageModel, Transformer
from numformer.model.balancing import mixtures, padding_after
from numformer.support.threads import even_slices
from numformer.swap import swapped_attributes

# Sizes, in elements, at which the arrays of a pass still fit in the processor's cache.
ACTIVATION_SIZE = 2**17
MIN_TOKENS = 512  # but with fewer rows than this, matrix products lose more than the cache gains
LOGITS_SIZE = 2**20
MIN_LOGIT_ROWS = 256


class NeedsWholeBatch(Exception):
    """A layer has an `extra_loss`, which need not be a sum over the examples."""


class Worker:
    """Runs the model `layers[0]` on a shard of a batch that has `real_tokens` targets in all."""

    def __init__(
        self, layers: list[Layer], criterion: CrossEntropy, d_model: int, real_tokens: int
    ) -> None:
        self.model = layers[0]
        self.layers, self.d_model, self.real_tokens = layers, d_model, real_tokens
        self.ignore_id = criterion.ignore_id
        self.criterion = CrossEntropy(criterion.label_smoothing)  # it is given no padding
        # The logits are by far the largest array of a step. With the last layer taken off, the
        # model stops short of them, and they can be made for real tokens only, a few at a time.
        self.output: Layer = Identity()
        self.swaps, self.logit_rows = [], real_tokens
        model = self.model
        is_ours = is_built_in(model)
        if (
            is_ours
            and isinstance(model, Transformer | LanguageModel | T5)
            and model.output.mixes == "features"
        ):
            self.output, self.swaps = model.output, [(model, "output", Identity())]
            sizes = vars(model.config)
            vocab_size = sizes.get("target_vocab_size") or sizes["vocab_size"]
            self.logit_rows = max(MIN_LOGIT_ROWS, LOGITS_SIZE // vocab_size)

    def run(self, batch: list[Array], *, learning: bool) -> Iterator[float]:
        """The shard's `Work`: each pass yields its share of the loss, and then goes backward."""
        with swapped_attributes(self.swaps):
            for *inputs, targets in self._passes(batch):
                padding = padding_after(self.model, targets != self.ignore_id)
                decoded = self.model.forward(*inputs, **padding)  # (B, T, D)
                _check_lengths(decoded, targets)
                loss, d_decoded = 0.0, np.zeros_like(decoded)
                for places in self._real_places(targets):
                    share = len(places[0]) / self.real_tokens
                    logits = self.output.forward(decoded[places])  # (N, V)
                    loss += share * self.criterion.forward(logits, targets[places])
                    del logits
                    if learning:
                        d_decoded[places] = self.output.backward(self.criterion.backward(share))
                if needs_whole_batch(self.layers):
                    raise NeedsWholeBatch
                yield loss
                if learning:
                    self.model.backward(d_decoded)

    def _passes(self, batch: list[Array]) -> Iterator[list[Array]]:
        length = max(array.shape[1] for array in batch)
        return passes_of(self.layers, batch, length, self.d_model)

    def _real_places(self, targets: Array) -> Iterator[tuple[Array, Array]]:
        """The (sentence, position) of every target that is not padding, in groups."""
        sentence, position = np.nonzero(targets != self.ignore_id)
        for group in even_slices(len(sentence), self.logit_rows):
            yield sentence[group], position[group]


def needs_whole_batch(layers: list[Layer]) -> bool:
    """Of all extra losses, only that of our own experts can be put together from shards."""
    return any(
        layer.extra_loss and not (isinstance(layer, MixtureOfExperts) and is_built_in(layer))
        for layer in layers
    )


def passes_of(
    layers: list[Layer], shard: list[Array], length: int, d_model: int
) -> Iterator[list[Array]]:
    """With experts there is only one, since no backward can begin before all choices are known."""
    for rows in [slice(None)] if mixtures(layers) else passes(len(shard[0]), length, d_model):
        yield [array[rows] for array in shard]


def passes(rows: int, length: int, d_model: int) -> Iterator[slice]:
    """Gradients add up, so many rows of this length can go through a model a few at a time."""
    tokens = max(MIN_TOKENS, ACTIVATION_SIZE // d_model)
    return even_slices(rows, max(1, tokens // length))


def _check_lengths(output: Array, targets: Array) -> None:
    if np.shape(output)[:-1] != targets.shape:
        raise ValueError(
            f"the model gives logits for {np.shape(output)[1:-1]} positions of each example, and "
            f"the target_ids have {targets.shape[1:]}; they need the same shape"
        )
