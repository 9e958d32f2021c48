"""GELU, a smooth ReLU: x times the chance that a normal variable lies below x."""

import math
from functools import cache

import numpy as np

from numformer.core import Array, Layer
from numformer.support.checks import check_arrays, check_upstream

_ROOT = math.sqrt(2 / math.pi)
_CUBIC = 0.044715


class GELU(Layer):
    """y = x * Phi(x), where Phi is the standard normal distribution function. BERT uses it."""

    mixes = "features"

    def forward(self, x: Array) -> Array:
        check_arrays(x=x)
        density = np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)  # the slope of Phi
        below = normal_distribution(x, density)  # Phi(x)
        self.remember(below + x * density)  # the slope of y, by the product rule
        return x * below

    def backward(self, d_y: Array) -> Array:
        (slope,) = self.recall()
        check_upstream(d_y, slope.shape)
        return d_y * slope


class TanhGELU(Layer):
    """y = x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2. GPT-2 uses it.

    It is within 0.001 of GELU, but its backward pass must be the slope of this very formula.
    """

    mixes = "features"

    def forward(self, x: Array) -> Array:
        check_arrays(x=x)
        gate = 0.5 + 0.5 * np.tanh(x * (_ROOT + _ROOT * _CUBIC * x * x))
        self.remember(x, gate)
        return x * gate

    def backward(self, d_y: Array) -> Array:
        x, gate = self.recall()
        check_upstream(d_y, x.shape)
        # tanh has the slope 1 - tanh**2, which is 4 * gate * (1 - gate); the gate has half of it.
        gate_slope = 2 * gate * (1 - gate) * (_ROOT + 3 * _ROOT * _CUBIC * x * x)
        return d_y * (gate + x * gate_slope)


def normal_distribution(x: Array, density: Array) -> Array:
    """Phi(x), to the precision of x's dtype. NumPy has no erf, so this is a polynomial.

    The tail beyond |x|, divided by the density there, is a gentle curve in t = 1 / (1 + |x| / 4).
    """
    t = 4 / (4 + np.abs(x))
    tail = np.zeros_like(t)
    for coefficient in _tail_polynomial(7 if t.itemsize <= 4 else 18):  # Horner's rule
        tail *= t
        tail += coefficient
    tail *= density
    return 0.5 + np.copysign(0.5 - tail, x)


@cache
def _tail_polynomial(degree: int) -> list[float]:
    """Fitted to Python's own erfc, highest power first. Beyond |x| = 9 no tail is left."""

    def ratio(t: Array) -> Array:
        points = (4 / t - 4) / math.sqrt(2)
        return np.array([math.erfc(z) * math.exp(z * z) / _ROOT for z in points])

    curve = np.polynomial.Chebyshev.interpolate(ratio, degree, domain=[4 / 13, 1])
    return [float(c) for c in curve.convert(kind=np.polynomial.Polynomial).coef[::-1]]
