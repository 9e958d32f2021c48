"""SiLU, the smooth ReLU inside Llama's gate."""

import numpy as np

from numformer.core import Array, Layer
from numformer.support.checks import check_arrays, check_upstream


class SiLU(Layer):
    """y = x * sigmoid(x), element by element."""

    mixes = "features"

    def forward(self, x: Array) -> Array:
        check_arrays(x=x)
        sigmoid = 0.5 + 0.5 * np.tanh(x / 2)  # 1 / (1 + exp(-x)), in a form that cannot overflow
        y = x * sigmoid
        self.remember(y, sigmoid)
        return y

    def backward(self, d_y: Array) -> Array:
        y, sigmoid = self.recall()
        check_upstream(d_y, y.shape)
        # By the product rule, since the slope of sigmoid is sigmoid * (1 - sigmoid).
        return d_y * (sigmoid + y * (1 - sigmoid))
