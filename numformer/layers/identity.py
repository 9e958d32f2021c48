"""The layer that does nothing."""

from numformer.core import Array, Layer
from numformer.support.checks import check_upstream


class Identity(Layer):
    """y = x. It stands where an optional layer is left out, so that forward needs no `if`."""

    mixes = "features"

    def forward(self, x: Array) -> Array:
        self.remember(shape=getattr(x, "shape", None))
        return x

    def backward(self, d_y: Array) -> Array:
        self.recall()
        check_upstream(d_y, self._output_shape)
        return d_y
