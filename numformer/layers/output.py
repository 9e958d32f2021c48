"""The last layer: a score for every token of the vocabulary."""

import numpy as np

from numformer.core import Array, Layer, Parameter, Seed
from numformer.layers.embedding import random_table
from numformer.layers.sums import as_rows, column_sum
from numformer.support.checks import check_sizes, check_upstream, check_width


class OutputProjection(Layer):
    """logits = x @ weight.T + bias, taking (..., D) to (..., V).

    This is a Linear whose weight is stored as (V, D), a row for each token, like an Embedding's.
    So the two can be tied: `projection.weight = embedding.weight`.
    """

    mixes = "features"

    def __init__(
        self, d_model: int, vocab_size: int, *, bias: bool = True, rng: Seed = None
    ) -> None:
        check_sizes(d_model=d_model, vocab_size=vocab_size)
        self.weight = random_table(vocab_size, d_model, rng)
        self.bias = Parameter(np.zeros(vocab_size, np.float32)) if bias else None

    def forward(self, x: Array) -> Array:
        check_width(x, self.weight.value.shape[1])
        self.remember(x)
        logits = as_rows(x) @ self.weight.value.T  # (N, V)
        if self.bias is not None:
            logits += self.bias.value
        return logits.reshape(*x.shape[:-1], logits.shape[1])

    def backward(self, d_logits: Array) -> Array:
        (x,) = self.recall()
        check_upstream(d_logits, x.shape[:-1] + self.weight.value.shape[:1])
        d_logits = as_rows(d_logits)  # (N, V)
        if self.bias is not None:
            self.bias.grad += column_sum(d_logits)  # (V,)
        if not self.weight.frozen:
            self.weight.grad += d_logits.T @ as_rows(x)  # (V, N) @ (N, D)
        d_x = d_logits @ self.weight.value  # (N, V) @ (V, D)
        return d_x.reshape(x.shape)
