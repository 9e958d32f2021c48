"""Softmax: from any scores to weights that are positive and sum to one."""

import numpy as np

from numformer.core import Array, Layer
from numformer.layers.sums import row_max, row_sum
from numformer.support.checks import check_arrays, check_hide, check_upstream


class Softmax(Layer):
    """y = exp(x) / sum(exp(x)) along the last axis. Where `hide` is True, y is exactly 0."""

    mixes = "features"

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        check_arrays(x=x)
        if hide is not None:
            check_hide(hide, x.shape)
            x = np.where(hide, -np.inf, x)  # exp(-inf) = 0
        # Shifting a row changes nothing, and with its largest score at 0, exp cannot overflow.
        peak = row_max(x)
        peak[peak == -np.inf] = 0  # a row that is all hidden has no largest score
        y = np.exp(x - peak)
        # A row's sum includes exp(0) = 1, unless it is all hidden: then it stays all zeros.
        y /= np.maximum(row_sum(y), 1)
        self.remember(y)
        return y

    def backward(self, d_y: Array) -> Array:
        (y,) = self.recall()
        check_upstream(np.asarray(d_y), y.shape)
        # dy_j/dx_i = y_j * ([i == j] - y_i), so d_x_i = y_i * (d_y_i - sum_j d_y_j * y_j).
        d_x = d_y - row_sum(d_y * y)
        d_x *= y  # hidden places have y = 0, so they need no mask here
        return d_x
