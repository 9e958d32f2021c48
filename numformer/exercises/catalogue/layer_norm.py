"""Wrong versions of LayerNorm. Each class has one mistake."""

import numpy as np

from numformer.core import Array
from numformer.layers import LayerNorm
from numformer.layers.sums import column_sum, row_mean


class LayerNorm1(LayerNorm):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis."""

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + self.eps)
        self.normed = (x - row_mean(x)) / self.std
        y: Array = self.normed * self.gain.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += column_sum(d_y)
        self.gain.grad += column_sum(d_y * self.normed)
        d_normed = d_y * self.gain.value
        d_x: Array = d_normed - self.normed * row_mean(d_normed * self.normed)
        d_x /= self.std
        return d_x


class LayerNorm2(LayerNorm):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis."""

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + self.eps)
        self.normed = (x - row_mean(x)) / self.std
        y: Array = self.normed * self.gain.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += column_sum(d_y)
        self.gain.grad += column_sum(d_y * self.normed)
        d_normed = d_y * self.gain.value
        d_x: Array = d_normed - row_mean(d_normed)
        d_x /= self.std
        return d_x


class LayerNorm3(LayerNorm):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis."""

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + self.eps)
        self.normed = (x - row_mean(x)) / self.std
        y: Array = self.normed * self.gain.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += column_sum(d_y)
        self.gain.grad += column_sum(d_y * self.normed)
        d_normed = d_y * self.gain.value
        d_x: Array = d_normed / self.std
        return d_x


class LayerNorm4(LayerNorm):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis."""

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + self.eps)
        self.normed = (x - row_mean(x)) / self.std
        y: Array = self.normed * self.gain.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += column_sum(d_y)
        self.gain.grad += column_sum(d_y * self.normed)
        d_x: Array = d_y - row_mean(d_y) - self.normed * row_mean(d_y * self.normed)
        d_x /= self.std
        return d_x


class LayerNorm5(LayerNorm):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis."""

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + self.eps)
        self.normed = (x - row_mean(x)) / self.std
        y: Array = self.normed * self.gain.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += column_sum(d_y)
        self.gain.grad += column_sum(d_y * self.normed)
        d_x: Array = d_y - row_mean(d_y) - self.normed * row_mean(d_y * self.normed)
        d_x *= self.gain.value / self.std
        return d_x


class LayerNorm6(LayerNorm):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis."""

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + self.eps)
        self.normed = (x - row_mean(x)) / self.std
        y: Array = self.normed * self.gain.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += column_sum(d_y)
        self.gain.grad += column_sum(d_y * self.normed)
        d_normed = d_y * self.gain.value
        d_x: Array = d_normed - row_mean(d_normed) - self.normed * row_mean(d_normed * self.normed)
        d_x /= self.std**2
        return d_x


class LayerNorm7(LayerNorm):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis."""

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + self.eps)
        self.normed = (x - row_mean(x)) / self.std
        y: Array = self.normed * self.gain.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        self.gain.grad += column_sum(d_y)
        self.bias.grad += column_sum(d_y * self.normed)
        d_normed = d_y * self.gain.value
        d_x: Array = d_normed - row_mean(d_normed) - self.normed * row_mean(d_normed * self.normed)
        d_x /= self.std
        return d_x


class LayerNorm8(LayerNorm):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis."""

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True, ddof=1) + self.eps)
        self.normed = (x - row_mean(x)) / self.std
        y: Array = self.normed * self.gain.value + self.bias.value
        return y

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += column_sum(d_y)
        self.gain.grad += column_sum(d_y * self.normed)
        d_normed = d_y * self.gain.value
        d_x: Array = d_normed - row_mean(d_normed) - self.normed * row_mean(d_normed * self.normed)
        d_x /= self.std
        return d_x
