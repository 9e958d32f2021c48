"""relu: our solution."""

import numpy as np

from numformer import Layer


class ReLU(Layer):
    """y = max(x, 0), element by element."""

    def forward(self, x):
        y = np.maximum(x, 0)
        self.remember(y)  # the next layer keeps y anyway, so this costs no memory
        return y

    def backward(self, d_y):
        (y,) = self.recall()
        d_x = d_y * (y > 0)  # the slope is 1 where x was positive, and 0 elsewhere
        return d_x
