"""The non-linearity of the feed-forward network."""

import numpy as np

from numformer.core import Array, Layer
from numformer.support.checks import check_upstream


class ReLU(Layer):
    """y = max(x, 0), element by element."""

    mixes = "features"

    def forward(self, x: Array) -> Array:
        y = np.maximum(x, 0)
        self.remember(y)  # the next layer keeps y anyway, so this costs no memory
        return y

    def backward(self, d_y: Array) -> Array:
        (y,) = self.recall()
        check_upstream(np.asarray(d_y), y.shape)
        return d_y * (y > 0)  # the slope is 1 where x was positive, and 0 elsewhere
