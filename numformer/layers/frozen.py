"""Layers whose weights do not learn. Each has its parent's forward, and a backward that only
hands the gradient on: what is left of it without the lines that end in `.grad +=`.
"""

from typing import Any

from numformer.core import Array, Frozen, Layer, Parameter, named_layers
from numformer.layers.embedding import Embedding
from numformer.layers.layer_norm import LayerNorm
from numformer.layers.linear import Linear
from numformer.layers.positions import LearnedPositions
from numformer.layers.rms_norm import RMSNorm
from numformer.layers.sums import as_rows, row_mean
from numformer.layers.without_bias import LinearWithoutBias, OutputWithoutBias


class FrozenLinear(Linear):
    def backward(self, d_y: Array) -> Array:
        (x,) = self.recall()
        return _times(d_y, self.weight.value.T, x.shape)


class FrozenLinearWithoutBias(LinearWithoutBias):
    def backward(self, d_y: Array) -> Array:
        (x,) = self.recall()
        return _times(d_y, self.weight.value.T, x.shape)


class FrozenOutput(OutputWithoutBias):
    def backward(self, d_logits: Array) -> Array:
        (x,) = self.recall()
        return _times(d_logits, self.weight.value, x.shape)


class FrozenLayerNorm(LayerNorm):
    def backward(self, d_y: Array) -> Array:
        normed, inverse_std = self.recall()
        d_normed = d_y * self.gain.value
        via_mean, via_variance = row_mean(d_normed), normed * row_mean(d_normed * normed)
        d_x: Array = (d_normed - via_mean - via_variance) * inverse_std
        return d_x


class FrozenRMSNorm(RMSNorm):
    def backward(self, d_y: Array) -> Array:
        normed, root = self.recall()
        d_normed = d_y * self.gain.value
        d_x: Array = (d_normed - normed * row_mean(d_normed * normed)) / root
        return d_x


class FrozenEmbedding(Embedding):
    def backward(self, d_y: Array) -> None:
        self.recall()


class FrozenPositions(LearnedPositions):
    def backward(self, d_y: Array) -> Array:
        self.recall()
        return d_y


def _times(d_y: Array, matrix: Array, shape: tuple[int, ...]) -> Array:
    d_x: Array = as_rows(d_y) @ matrix
    return d_x.reshape(shape)


_LEARNING: dict[type, type] = {
    cls: cls.__bases__[0]
    for cls in (FrozenLinear, FrozenLinearWithoutBias, FrozenOutput, FrozenLayerNorm)
    + (FrozenRMSNorm, FrozenEmbedding, FrozenPositions)
}
_FROZEN = {learning: frozen for frozen, learning in _LEARNING.items()}


def freeze(*roots: Layer) -> None:
    """In place: every Parameter in `roots` becomes a Frozen. Tied ones stay tied."""
    layers = [layer for root in roots for _, layer in named_layers(root)]
    owners = [layer for layer in layers if Parameter in map(type, vars(layer).values())]
    if unknown := {type(layer).__name__ for layer in owners if type(layer) not in _FROZEN}:
        raise ValueError(f"there is no frozen form of {', '.join(sorted(unknown))}")
    _convert(owners, _FROZEN, Parameter, Frozen)


def thaw(root: Layer) -> None:
    """The reverse of `freeze`."""
    owners = [layer for _, layer in named_layers(root) if type(layer) in _LEARNING]
    _convert(owners, _LEARNING, Frozen, Parameter)


def _convert(layers: list[Layer], classes: dict[type, type], old: type, new: type) -> None:
    weights: set[Any] = {
        held for layer in layers for held in vars(layer).values() if type(held) is old
    }
    twins = {id(weight): new(weight.value) for weight in weights}
    for layer in layers:
        layer.__class__ = classes[type(layer)]
        vars(layer).update({name: twins.get(id(held), held) for name, held in vars(layer).items()})
