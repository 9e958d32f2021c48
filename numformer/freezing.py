"""Freezing: a weight that takes part in forward and backward, and does not learn."""

import numpy as np

from numformer.core import Array, Layer, Parameter, named_weights
from numformer.memory import next_moment


class Frozen(Parameter):
    """What `freeze` turns a Parameter into. Whatever is added to its `grad` is thrown away.

    So any layer's backward runs as it was written. One that looks at `frozen` can save the work.
    """

    frozen = True

    @property
    def grad(self) -> Array:
        return np.zeros(self.value.shape, self.value.dtype)  # costs no memory until it is written

    @grad.setter
    def grad(self, gradient: Array) -> None:
        pass


def freeze(layer: Layer | Parameter) -> None:
    """Stop every Parameter in `layer` from learning, in place. One Parameter may be given too.

    They leave `parameters()`, and no optimiser moves them. A tied one is frozen wherever it is
    used. The gradient still passes through the layer. Its dropout and running averages go on
    until you call its `eval()`.
    """
    for weight in _weights_of(layer):
        vars(weight).pop("grad", None)
        weight.__class__ = Frozen


def unfreeze(layer: Layer | Parameter) -> None:
    """The reverse of `freeze`."""
    for weight in _weights_of(layer):
        if isinstance(weight, Frozen):
            zeros, weight.__class__ = weight.grad, Parameter  # type: ignore[assignment]
            weight.grad, weight.made_at = zeros, next_moment()


def _weights_of(layer: Layer | Parameter) -> list[Parameter]:
    if not isinstance(layer, Layer | Parameter):
        raise ValueError(f"give a Layer, such as loaded.model, or a Parameter; not {type(layer)}")
    return [layer] if isinstance(layer, Parameter) else [w for _, w in named_weights(layer)]
