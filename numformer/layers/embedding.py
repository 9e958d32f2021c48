"""The table that turns token ids into vectors."""

import numpy as np

from numformer.core import Array, Layer, Parameter, Seed
from numformer.layers.sums import add_at
from numformer.support.checks import check_ids, check_sizes, check_upstream


class Embedding(Layer):
    """y = weight[ids] * scale, taking ids of any shape (...) to vectors (..., D)."""

    mixes = "features"

    def __init__(
        self, vocab_size: int, d_model: int, *, scale: float = 1.0, rng: Seed = None
    ) -> None:
        check_sizes(vocab_size=vocab_size, d_model=d_model)
        self.scale = float(scale)
        self.weight = random_table(vocab_size, d_model, rng)  # (V, D)

    def forward(self, ids: Array) -> Array:
        check_ids(ids, len(self.weight.value))
        self.remember(ids)
        return self.weight.value[ids] * self.scale

    def backward(self, d_y: Array) -> None:
        (ids,) = self.recall()
        check_upstream(d_y, ids.shape + self.weight.value.shape[1:])
        # A token that occurs twice must get both gradients, and `grad[ids] += d` keeps only one.
        add_at(self.weight.grad, ids, d_y * self.scale)


def random_table(rows: int, d_model: int, rng: Seed) -> Parameter:
    """(rows, D) random vectors, each of length about 1."""
    table = np.random.default_rng(rng).standard_normal((rows, d_model), np.float32)
    return Parameter(table * d_model**-0.5)
