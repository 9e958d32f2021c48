"""Wrong versions of ReLU, softmax and dropout. Each class has one mistake."""

import numpy as np

from numformer.core import Array
from numformer.layers import Dropout, ReLU, Softmax


class ReLU1(ReLU):
    """y = max(x, 0)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = np.maximum(x, 0)
        return y

    def backward(self, d_y: Array) -> Array:
        d_x: Array = d_y * (d_y > 0)
        return d_x


class ReLU2(ReLU):
    """y = max(x, 0)."""

    def forward(self, x: Array) -> Array:
        self.y: Array = np.maximum(x, 0)
        return self.y

    def backward(self, d_y: Array) -> Array:
        d_x: Array = d_y * (self.y >= 0)
        return d_x


class ReLU3(ReLU):
    """y = max(x, 0)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = np.maximum(x, 0)
        return y

    def backward(self, d_y: Array) -> Array:
        d_y[self.x <= 0] = 0
        return d_y


class ReLU4(ReLU):
    """y = max(x, 0)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = np.maximum(x, 0)
        return y

    def backward(self, d_y: Array) -> Array:
        d_x: Array = (self.x > 0).astype(d_y.dtype)
        return d_x


class ReLU5(ReLU):
    """y = max(x, 0)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        y: Array = np.maximum(x, 0)
        return y

    def backward(self, d_y: Array) -> Array:
        d_x: Array = d_y * np.maximum(self.x, 0)
        return d_x


class Softmax1(Softmax):
    """y = exp(x) / sum(exp(x)) along the last axis."""

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        self.y: Array = super().forward(x, hide=hide)
        return self.y

    def backward(self, d_y: Array) -> Array:
        y = self.y
        d_x: Array = d_y * y * (1 - y)
        return d_x


class Softmax2(Softmax):
    """y = exp(x) / sum(exp(x)) along the last axis."""

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        self.y: Array = super().forward(x, hide=hide)
        return self.y

    def backward(self, d_y: Array) -> Array:
        y = self.y
        d_x: Array = d_y * y
        return d_x


class Softmax3(Softmax):
    """y = exp(x) / sum(exp(x)) along the last axis."""

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        self.y: Array = super().forward(x, hide=hide)
        return self.y

    def backward(self, d_y: Array) -> Array:
        y = self.y
        d_x: Array = y * (d_y - (d_y * y).sum(axis=1, keepdims=True))
        return d_x


class Softmax4(Softmax):
    """y = exp(x) / sum(exp(x)) along the last axis."""

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        self.y: Array = super().forward(x, hide=hide)
        return self.y

    def backward(self, d_y: Array) -> Array:
        y = self.y
        d_x: Array = y * (d_y - d_y.sum(axis=-1, keepdims=True))
        return d_x


class Dropout1(Dropout):
    """In training, zero each element with probability `rate` and scale up the others."""

    def forward(self, x: Array) -> Array:
        self.drop = self.rate if self.training else 0.0
        self.keep = self.rng.random(x.shape) >= self.drop
        y: Array = x * self.keep / (1 - self.drop)
        return y

    def backward(self, d_y: Array) -> Array:
        d_x: Array = d_y * self.keep
        return d_x


class Dropout2(Dropout):
    """In training, zero each element with probability `rate` and scale up the others."""

    def forward(self, x: Array) -> Array:
        self.drop = self.rate if self.training else 0.0
        keep = self.rng.random(x.shape) >= self.drop
        y: Array = x * keep / (1 - self.drop)
        return y

    def backward(self, d_y: Array) -> Array:
        keep = self.rng.random(d_y.shape) >= self.drop
        d_x: Array = d_y * keep / (1 - self.drop)
        return d_x


class Dropout3(Dropout):
    """In training, zero each element with probability `rate` and scale up the others."""

    def forward(self, x: Array) -> Array:
        self.drop = self.rate if self.training else 0.0
        self.keep = self.rng.random(x.shape) >= self.drop
        y: Array = x * self.keep / (1 - self.drop)
        return y

    def backward(self, d_y: Array) -> Array:
        d_x: Array = d_y / (1 - self.drop)
        return d_x
