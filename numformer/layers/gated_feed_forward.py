"""Llama's feed-forward network, in which one projection decides how much of another gets by."""

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.layers.linear import Linear
from numformer.layers.silu import SiLU


class GatedFeedForward(Layer):
    """y = contract(silu(gate(x)) * expand(x)), also called SwiGLU. (..., D) -> (..., D)."""

    mixes = "features"

    def __init__(self, d_model: int, d_ff: int, *, bias: bool = False, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.gate = Linear(d_model, d_ff, bias=bias, rng=rng)
        self.silu = SiLU()
        self.expand = Linear(d_model, d_ff, bias=bias, rng=rng)
        self.contract = Linear(d_ff, d_model, bias=bias, rng=rng)

    def forward(self, x: Array) -> Array:
        opening = self.silu.forward(self.gate.forward(x))  # (..., F)
        content = self.expand.forward(x)  # (..., F)
        self.remember(opening, content)
        return self.contract.forward(opening * content)

    def backward(self, d_y: Array) -> Array:
        opening, content = self.recall()
        d_product = self.contract.backward(d_y)  # each factor's gradient is this times the other
        via_content = self.expand.backward(d_product * opening)
        via_opening = self.gate.backward(self.silu.backward(d_product * content))
        return via_content + via_opening  # x was used twice
