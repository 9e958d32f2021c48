"""gelu (chapter 15)

Write GPT-2's smooth ReLU, and the feed-forward network around it.

    TanhGELU          y = x * (1 + tanh(_ROOT * (x + _CUBIC * x**3))) / 2, for each element
    GELUFeedForward   self.expand, then self.gelu, then self.contract: (..., D) -> (..., D)

TanhGELU's backward must be the slope of this formula, and not of the exact GELU that it is
close to.

Read:   tutorials/15-gpt2-to-llama.md, in the numformer repository
Check:  numformer exercises check gelu
Stuck:  numformer exercises hint gelu
"""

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
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line


class GELUFeedForward(Layer):
    """Linear, GELU, Linear: (..., D) -> (..., F) -> (..., D). `tanh` picks GPT-2's form."""

    def __init__(self, d_model, d_ff, *, tanh=False, rng=None):
        rng = np.random.default_rng(rng)
        self.expand = Linear(d_model, d_ff, rng=rng)
        self.gelu = TanhGELU() if tanh else GELU()
        self.contract = Linear(d_ff, d_model, rng=rng)

    def forward(self, x):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
