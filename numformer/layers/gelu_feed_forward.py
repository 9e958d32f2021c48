"""The feed-forward network of GPT and BERT."""

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.layers.gelu import GELU, TanhGELU
from numformer.layers.linear import Linear


class GELUFeedForward(Layer):
    """Linear, GELU, Linear: (..., D) -> (..., F) -> (..., D). `tanh` picks GPT-2's form."""

    mixes = "features"

    def __init__(self, d_model: int, d_ff: int, *, tanh: bool = False, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.expand = Linear(d_model, d_ff, rng=rng)
        self.gelu = TanhGELU() if tanh else GELU()
        self.contract = Linear(d_ff, d_model, rng=rng)

    def forward(self, x: Array) -> Array:
        return self.contract.forward(self.gelu.forward(self.expand.forward(x)))

    def backward(self, d_y: Array) -> Array:
        return self.expand.backward(self.gelu.backward(self.contract.backward(d_y)))
