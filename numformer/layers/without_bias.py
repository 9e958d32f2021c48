"""Linear and OutputProjection as most later models have them: a matrix product and no more."""

from numformer.core import Array, Layer, Seed
from numformer.layers.linear import Linear
from numformer.layers.output import OutputProjection
from numformer.layers.sums import as_rows
from numformer.support.checks import check_upstream, check_width


class LinearWithoutBias(Layer):
    """y = x @ weight, taking (..., d_in) to (..., d_out)."""

    def __init__(self, d_in: int, d_out: int, *, rng: Seed = None) -> None:
        self.weight = Linear(d_in, d_out, rng=rng).weight

    def forward(self, x: Array) -> Array:
        check_width(x, len(self.weight.value))
        self.remember(x)
        y: Array = as_rows(x) @ self.weight.value  # (N, d_out)
        return y.reshape(*x.shape[:-1], -1)

    def backward(self, d_y: Array) -> Array:
        (x,) = self.recall()
        check_upstream(d_y, x.shape[:-1] + self.weight.value.shape[1:], or_rows=True)
        d_y = as_rows(d_y)  # (N, d_out)
        self.weight.grad += as_rows(x).T @ d_y  # (d_in, N) @ (N, d_out)
        d_x: Array = d_y @ self.weight.value.T  # (N, d_out) @ (d_out, d_in)
        return d_x.reshape(x.shape)


class OutputWithoutBias(Layer):
    """logits = x @ weight.T, taking (..., D) to (..., V). The weight is (V, D), to be tied."""

    def __init__(self, d_model: int, vocab_size: int, *, rng: Seed = None) -> None:
        self.weight = OutputProjection(d_model, vocab_size, rng=rng).weight

    def forward(self, x: Array) -> Array:
        check_width(x, self.weight.value.shape[1])
        self.remember(x)
        logits: Array = as_rows(x) @ self.weight.value.T  # (N, V)
        return logits.reshape(*x.shape[:-1], -1)

    def backward(self, d_logits: Array) -> Array:
        (x,) = self.recall()
        check_upstream(d_logits, x.shape[:-1] + self.weight.value.shape[:1], or_rows=True)
        d_logits = as_rows(d_logits)  # (N, V)
        self.weight.grad += d_logits.T @ as_rows(x)  # (V, N) @ (N, D)
        d_x: Array = d_logits @ self.weight.value  # (N, V) @ (V, D)
        return d_x.reshape(x.shape)
