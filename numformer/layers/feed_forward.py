"""The feed-forward network, which works on each token by itself."""

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.layers.dropout import Dropout
from numformer.layers.linear import Linear
from numformer.layers.relu import ReLU


class FeedForward(Layer):
    """Linear, ReLU, Linear: (..., D) -> (..., F) -> (..., D)."""

    mixes = "features"

    def __init__(self, d_model: int, d_ff: int, *, dropout: float = 0.0, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.expand = Linear(d_model, d_ff, rng=rng)
        self.relu = ReLU()
        self.dropout = Dropout(dropout, rng=rng)
        self.contract = Linear(d_ff, d_model, rng=rng)

    def forward(self, x: Array) -> Array:
        hidden = self.relu.forward(self.expand.forward(x))  # (..., F)
        return self.contract.forward(self.dropout.forward(hidden))  # (..., D)

    def backward(self, d_y: Array) -> Array:
        d_hidden = self.dropout.backward(self.contract.backward(d_y))  # (..., F)
        return self.expand.backward(self.relu.backward(d_hidden))  # (..., D)
