"""swiglu: our solution."""

import numpy as np

from numformer import Layer, Linear


class SwiGLU(Layer):
    """y = contract(silu(gate(x)) * expand(x)), where silu(a) = a * sigmoid(a)."""

    def __init__(self, d_model, d_ff, *, rng=None):
        rng = np.random.default_rng(rng)
        self.gate = Linear(d_model, d_ff, rng=rng)
        self.expand = Linear(d_model, d_ff, rng=rng)
        self.contract = Linear(d_ff, d_model, rng=rng)

    def forward(self, x):
        a, b = self.gate.forward(x), self.expand.forward(x)  # (..., F)
        sigmoid = 0.5 + 0.5 * np.tanh(a / 2)  # 1 / (1 + exp(-a)), in a form that cannot overflow
        self.remember(a, b, sigmoid)
        return self.contract.forward(a * sigmoid * b)

    def backward(self, d_y):
        a, b, sigmoid = self.recall()
        d_hidden = self.contract.backward(d_y)  # (..., F)
        d_a = d_hidden * b * sigmoid * (1 + a * (1 - sigmoid))
        d_b = d_hidden * a * sigmoid
        d_x = self.gate.backward(d_a) + self.expand.backward(d_b)  # x was used twice
        return d_x
