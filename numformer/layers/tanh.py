"""The non-linearity between BERT and its classifier."""

import numpy as np

from numformer.core import Array, Layer
from numformer.support.checks import check_upstream


class Tanh(Layer):
    """y = tanh(x), element by element."""

    mixes = "features"

    def forward(self, x: Array) -> Array:
        y = np.tanh(x)
        self.remember(y)
        return y

    def backward(self, d_y: Array) -> Array:
        (y,) = self.recall()
        check_upstream(d_y, y.shape)
        return d_y * (1 - y * y)
