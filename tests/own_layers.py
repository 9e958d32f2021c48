"""Layers that users might bring, and ways of changing a built Transformer."""

from types import MethodType, SimpleNamespace

import numpy as np

import numformer as nf
from numformer import layers


class Tanh(nf.Layer):
    def forward(self, x):
        self.y = np.tanh(x)
        return self.y

    def backward(self, d_y):
        return d_y * (1 - self.y**2)


class OwnSelfAttention(nf.Layer):
    def forward(self, x, *, hide=None):
        return self.heads.forward(x, x, x, hide=hide)

    def backward(self, d_y):
        return sum(self.heads.backward(d_y))


class RunningMean(layers.ReLU):
    """A subclass that mixes the positions of a sentence."""

    def forward(self, x):
        self.counts = np.arange(1, x.shape[1] + 1)[:, None]
        return x.cumsum(axis=1) / self.counts

    def backward(self, d_y):
        return (d_y / self.counts)[:, ::-1].cumsum(axis=1)[:, ::-1]


class Centre(nf.Layer):
    """Mixes the rows of a batch in training, and keeps state in three kinds of place."""

    def __init__(self, width):
        self.shift = nf.Parameter(np.zeros(width))
        self.kept = SimpleNamespace(mean=np.zeros(width), sizes=[])

    def forward(self, x):
        rows = x.reshape(-1, x.shape[-1])
        if self.training:
            self.kept.mean += 0.1 * (rows.mean(axis=0) - self.kept.mean)
            self.kept.sizes.append(len(rows))
            self.calls = getattr(self, "calls", 0) + 1
        return x - (rows.mean(axis=0) if self.training else self.kept.mean) + self.shift.value

    def backward(self, d_y):
        rows = d_y.reshape(-1, d_y.shape[-1])
        self.shift.grad += rows.sum(axis=0)
        return d_y - rows.mean(axis=0) * self.training


class Tempered(nf.Transformer):
    def forward(self, source_ids, decoder_input_ids):
        return super().forward(source_ids[:, ::-1], decoder_input_ids) / 2

    def backward(self, d_logits):
        super().backward(d_logits / 2)


class Chain(nf.Layer):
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


def classifier():
    steps = nf.Linear(4, 6, rng=0), Centre(6), layers.Dropout(0.2, rng=1), nf.Linear(6, 3, rng=2)
    return Chain(*steps).astype(np.float64)


def network_of(model):
    return model.decoder.layers[0].feed_forward.sublayer


def _patch_one_layer(model):
    relu = network_of(model).relu
    relu.forward = lambda x: layers.ReLU.forward(relu, x[:, ::-1])[:, ::-1] * 2
    relu.backward = lambda d: layers.ReLU.backward(relu, d[:, ::-1])[:, ::-1] * 2


def _wrap_the_decoder(model):
    forward, backward = model.decoder.forward, model.decoder.backward
    model.decoder.forward = MethodType(lambda self, *a, **k: 2 * forward(*a, **k), model.decoder)
    model.decoder.backward = lambda d: backward(2 * d)


def _attend_without_a_mask(model):
    heads = nf.MultiHeadAttention(model.config.d_ff, 2, rng=0).astype(np.float64)
    network_of(model).relu = layers.SelfAttention(heads)


# Each changes a model in place. The word is one that a refusal must name.
CHANGES = {
    "another activation": (lambda m: nf.swap_layers(m, layers.ReLU, Tanh), "Tanh"),
    "a right attention": (
        lambda m: nf.swap_layers(m, layers.SelfAttention, OwnSelfAttention),
        "OwnSelfAttention",
    ),
    "a subclass": (lambda m: nf.swap_layers(m, layers.ReLU, RunningMean), "RunningMean"),
    "state": (lambda m: setattr(m.decoder, "norm", Centre(m.config.d_model)), "Centre"),
    "its own forward": (lambda m: nf.swap_layers(m, nf.Transformer, Tempered), "Tempered"),
    "one patched layer": (_patch_one_layer, "relu.forward"),
    "a wrapped method": (_wrap_the_decoder, "decoder.forward"),
    "our layer in a new place": (_attend_without_a_mask, "SelfAttention"),
    "a layer less": (lambda m: m.decoder.layers.pop(), "nothing at decoder.layers.1"),
}
