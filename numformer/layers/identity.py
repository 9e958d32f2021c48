"""The layer that does nothing."""

from numformer.core import Array, Layer


class Identity(Layer):
    """y = x. It stands where an optional layer is left out, so that forward needs no `if`."""

    def forward(self, x: Array) -> Array:
        self.remember()
        return x

    def backward(self, d_y: Array) -> Array:
        self.recall()
        return d_y
