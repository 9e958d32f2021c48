"""central_differences: our solution."""

import numpy as np


def numeric_gradient(f, x, step=1e-05):
    """The slope of f along each element of x, by central differences. It has the shape of x."""
    gradient = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        nudge = np.zeros(x.shape)
        nudge[index] = step
        gradient[index] = (f(x + nudge) - f(x - nudge)) / (2 * step)
    return gradient
