"""Wrong versions of the embedding and the learned positions. Each class has one mistake."""

import numpy as np

from numformer.core import Array
from numformer.layers import Embedding, LearnedPositions


class Embedding1(Embedding):
    """y = weight[ids] * scale."""

    def forward(self, ids: Array) -> Array:
        self.ids = ids
        y: Array = self.weight.value[ids] * self.scale
        return y

    def backward(self, d_y: Array) -> None:
        self.weight.grad[self.ids] += d_y * self.scale


class Embedding2(Embedding):
    """y = weight[ids] * scale."""

    def forward(self, ids: Array) -> Array:
        self.ids = ids
        y: Array = self.weight.value[ids] * self.scale
        return y

    def backward(self, d_y: Array) -> None:
        np.add.at(self.weight.grad, self.ids, d_y)


class Embedding3(Embedding):
    """y = weight[ids] * scale."""

    def forward(self, ids: Array) -> Array:
        self.ids = ids
        y: Array = self.weight.value[ids] * self.scale
        return y

    def backward(self, d_y: Array) -> None:
        self.weight.grad = np.zeros_like(self.weight.value)
        np.add.at(self.weight.grad, self.ids, d_y * self.scale)


class Positions1(LearnedPositions):
    """Add a trained vector for each position to (B, T, D)."""

    def forward(self, x: Array, *, start: int = 0) -> Array:
        self.rows = slice(start, start + x.shape[1])
        y: Array = x + self.weight.value[self.rows]
        return y

    def backward(self, d_y: Array) -> Array:
        self.weight.grad[self.rows] += d_y[0]
        return d_y


class Positions2(LearnedPositions):
    """Add a trained vector for each position to (B, T, D)."""

    def forward(self, x: Array, *, start: int = 0) -> Array:
        self.rows = slice(start, start + x.shape[1])
        x += self.weight.value[self.rows]
        return x

    def backward(self, d_y: Array) -> Array:
        self.weight.grad[self.rows] += d_y.sum(axis=0)
        return d_y
