"""feed_forward: our solution."""

import numpy as np

from numformer import Layer, Linear
from numformer.layers import Dropout, ReLU


class FeedForward(Layer):
    """Linear, ReLU, Linear: (..., D) -> (..., F) -> (..., D)."""

    def __init__(self, d_model, d_ff, *, dropout=0.0, rng=None):
        rng = np.random.default_rng(rng)
        self.expand = Linear(d_model, d_ff, rng=rng)
        self.relu = ReLU()
        self.dropout = Dropout(dropout, rng=rng)
        self.contract = Linear(d_ff, d_model, rng=rng)

    def forward(self, x):
        hidden = self.relu.forward(self.expand.forward(x))  # (..., F)
        return self.contract.forward(self.dropout.forward(hidden))  # (..., D)

    def backward(self, d_y):
        d_hidden = self.dropout.backward(self.contract.backward(d_y))  # (..., F)
        return self.expand.backward(self.relu.backward(d_hidden))  # (..., D)
