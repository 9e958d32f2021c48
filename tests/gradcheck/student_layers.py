"""Layers as a user might write them: plain attributes, no remember or recall, no help from us.

A `mistake` argument switches one bug on. Without it, each layer is right.
"""

import numpy as np

from numformer import Layer, Parameter


def rows(x):
    return x.reshape(-1, x.shape[-1])


class Elementwise(Layer):
    def __init__(self, function, slope):
        self.function, self.slope = function, slope

    def forward(self, x):
        self.x = x
        return self.function(x)

    def backward(self, d_y):
        return d_y * self.slope(self.x)


def relu(slope=1.0):
    return Elementwise(lambda x: np.maximum(x, 0), lambda x: slope * (x > 0))


def tanh():
    return Elementwise(np.tanh, lambda x: 1 - np.tanh(x) ** 2)


class Wired(Layer):
    """A layer made of two functions, each of which is given the layer first."""

    def __init__(self, forward, backward, **attributes):
        vars(self).update(attributes)
        self.forward, self.backward = forward.__get__(self), backward.__get__(self)


class Dense(Layer):
    """`spoil` is applied to the weight's gradient. `inside` is the dtype that it computes in."""

    def __init__(self, d_in, d_out, rng, spoil=lambda d: d, inside=np.float64):
        self.w = Parameter(rng.standard_normal((d_in, d_out), np.float32))
        self.b = Parameter(np.zeros(d_out, np.float32))
        self.spoil, self.inside = spoil, inside

    def forward(self, x):
        self.x = x.astype(self.inside)
        return self.x @ self.w.value.astype(self.inside) + self.b.value.astype(self.inside)

    def backward(self, d_y):
        d_y = d_y.astype(self.inside)
        self.w.grad += self.spoil(rows(self.x).T @ rows(d_y))
        self.b.grad += rows(d_y).sum(0)
        return d_y @ self.w.value.T


class Chain(Layer):
    def __init__(self, *steps):
        self.steps = list(steps)

    def forward(self, x):
        for step in self.steps:
            x = step.forward(x)
        return x

    def backward(self, d):
        for step in reversed(self.steps):
            d = step.backward(d)
        return d


class Float32Branch(Layer):
    """x + child(x), where the child's result is rounded to float32 and nothing shows it."""

    def __init__(self, child):
        self.child = child

    def forward(self, x):
        return x + 1.1 * self.child.forward(x).astype(np.float32).astype(float)

    def backward(self, d):
        return d + self.child.backward(1.1 * d)


class Noise(Layer):
    """Dropout. `draw(self, shape)` says where the random numbers come from."""

    def __init__(self, draw, source=None, mistake=None):
        self.draw, self.source, self.mistake = draw, source, mistake

    def new_mask(self, shape):
        return (self.draw(self, shape) > 0.3) / 0.7 if self.training else 1.0

    def forward(self, x):
        self.mask = self.new_mask(x.shape)
        return x * self.mask

    def backward(self, d):
        return d * (self.new_mask(d.shape) if self.mistake else self.mask)


class Table(Layer):
    def __init__(self, size, width, rng, spoil=lambda grad: None):
        self.table, self.spoil = Parameter(rng.standard_normal((size, width))), spoil

    def forward(self, ids):
        self.ids = ids
        return self.table.value[ids]

    def backward(self, d):
        grad = np.zeros_like(self.table.value)
        np.add.at(grad, self.ids, d)
        self.spoil(grad)
        self.table.grad += grad


class BatchNorm(Layer):
    def __init__(self, width, mistake=None):
        self.gamma, self.mistake = Parameter(np.ones(width)), mistake
        self.mean, self.variance, self.steps = np.zeros(width), np.ones(width), 0

    def forward(self, x):
        mean, variance = (x.mean(0), x.var(0)) if self.training else (self.mean, self.variance)
        self.std = np.sqrt(variance + 1e-5)
        self.normed = (x - mean) / self.std
        self.mean += 0.1 * (x.mean(0) - self.mean)
        self.variance = 0.9 * self.variance + 0.1 * x.var(0)
        self.steps += 1
        return self.normed * self.gamma.value

    def backward(self, d):
        self.gamma.grad += (d * self.normed).sum(0)
        d = d * self.gamma.value
        if self.training:
            d = d - d.mean(0) - (0 if self.mistake else self.normed * (d * self.normed).mean(0))
        return d / self.std


class Attention(Layer):
    """Multi-head attention in one piece, with an additive float mask passed by position."""

    def __init__(self, width, heads, rng, mistake=None, inside=np.float64):
        self.heads, self.mistake, self.inside = heads, mistake, inside
        self.w = {n: Parameter(rng.standard_normal((width, width)) / width**0.5) for n in "qkv"}
        self.key_bias = Parameter(np.zeros(width))

    def split(self, x):
        return x.reshape(*x.shape[:2], self.heads, -1).transpose(0, 2, 1, 3)

    def merge(self, x):
        return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)

    def forward(self, q, k, v, m=0):
        self.inputs = q, k, v
        self.q, self.v = self.split(q @ self.w["q"].value), self.split(v @ self.w["v"].value)
        self.k = self.split(k @ self.w["k"].value + self.key_bias.value)
        scores = self.q @ self.k.swapaxes(-1, -2) / np.sqrt(self.q.shape[-1]) + m * -1e9
        exps = np.exp(scores - scores.max(-1, keepdims=True))
        self.p = exps / exps.sum(-1, keepdims=True)
        return self.merge(self.p @ self.v)

    def backward(self, d):
        d, p = self.split(d), self.p.astype(self.inside)
        d_p = d @ self.v.swapaxes(-1, -2)
        d_s = p * (d_p - (0 if self.mistake == "row sum" else (d_p * p).sum(-1, keepdims=True)))
        d_s /= 1 if self.mistake == "factor" else np.sqrt(self.q.shape[-1])
        parts = d_s @ self.k, d_s.swapaxes(-1, -2) @ self.q, p.swapaxes(-1, -2) @ d
        results = []
        for name, x, part in zip("qkv", self.inputs, parts, strict=True):
            part = part.reshape(x.shape) if self.mistake == "permuted" else self.merge(part)
            self.w[name].grad += rows(x).T @ rows(part)
            self.key_bias.grad += rows(part).sum(0) * (name == "k")
            results.append(part @ self.w[name].value.T)
        return results


class SelfAttention(Attention):
    def forward(self, x):
        return super().forward(x, x, x)

    def backward(self, d):
        d_q, d_k, d_v = super().backward(d)
        return d_q if self.mistake == "not summed" else d_q + d_k + d_v


class SquaredError(Layer):
    def forward(self, prediction, y):
        self.error = prediction - y
        return float(np.mean(self.error**2))

    def backward(self):
        return 2 * self.error / self.error.size
