"""gelu: our solution."""

import numpy as np

from numformer import Layer, Linear
from numformer.layers import GELU

_ROOT = 0.7978845608028654
_CUBIC = 0.044715


class TanhGELU(Layer):
    """y = x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2. GPT-2 uses it.

    It is within 0.001 of GELU, but its backward pass must be the slope of this very formula.
    """

    def forward(self, x):
        gate = 0.5 + 0.5 * np.tanh(x * (_ROOT + _ROOT * _CUBIC * x * x))
        self.remember(x, gate)
        y = x * gate
        return y

    def backward(self, d_y):
        x, gate = self.recall()
        # tanh has the slope 1 - tanh**2, which is 4 * gate * (1 - gate); the gate has half of it.
        gate_slope = 2 * gate * (1 - gate) * (_ROOT + 3 * _ROOT * _CUBIC * x * x)
        d_x = d_y * (gate + x * gate_slope)
        return d_x


class GELUFeedForward(Layer):
    """Linear, GELU, Linear: (..., D) -> (..., F) -> (..., D). `tanh` picks GPT-2's form."""

    def __init__(self, d_model, d_ff, *, tanh=False, rng=None):
        rng = np.random.default_rng(rng)
        self.expand = Linear(d_model, d_ff, rng=rng)
        self.gelu = TanhGELU() if tanh else GELU()
        self.contract = Linear(d_ff, d_model, rng=rng)

    def forward(self, x):
        return self.contract.forward(self.gelu.forward(self.expand.forward(x)))

    def backward(self, d_y):
        return self.expand.backward(self.gelu.backward(self.contract.backward(d_y)))
