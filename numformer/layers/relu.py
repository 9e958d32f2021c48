"""The non-linearity of the feed-forward network."""

import numpy as np

from numformer.core import Array, Layer


class ReLU(Layer):
    """y = max(x, 0), element by element."""

    def forward(self, x: Array) -> Array:
        self.remember(x > 0)
        y: Array = np.maximum(x, 0)
        return y

    def backward(self, d_y: Array) -> Array:
        (positive,) = self.recall()
        d_x: Array = d_y * positive  # the slope is 1 where x was positive, and 0 elsewhere
        return d_x
