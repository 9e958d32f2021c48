"""feed_forward (chapter 3)

Wire four finished layers into one. Each child has its own forward and backward to call.

    x (..., D) -> expand -> (..., F) -> relu -> dropout -> contract -> y (..., D)

Dropout comes in chapter 6; here it is just one more child. The children are the library's,
so a mistake in your own Linear or ReLU does not count again here.

Read:   tutorials/03-linear.md, in the numformer repository
Check:  numformer exercises check feed_forward
Stuck:  numformer exercises hint feed_forward
"""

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
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
