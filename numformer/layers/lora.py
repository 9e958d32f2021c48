"""LoRA (Hu and others, 2021): leave a weight as it is, and learn a low-rank change to it."""

import copy

import numpy as np

from numformer.core import Array, Frozen, Layer, Seed
from numformer.layers.frozen import freeze, thaw
from numformer.layers.linear import Linear
from numformer.layers.without_bias import LinearWithoutBias
from numformer.support.checks import check_sizes


class LoRA(Layer):
    """y = frozen(x) + up(down(x)), where `down` goes to only `rank` columns.

    `up` starts at zero, so at first y is what `linear` gives. That layer is left as it was.
    """

    def __init__(self, linear: Linear | LinearWithoutBias, rank: int, *, rng: Seed = None) -> None:
        check_sizes(rank=rank)
        d_in, d_out = linear.weight.value.shape
        rng = np.random.default_rng(rng)
        self.frozen = copy.copy(linear)
        freeze(self.frozen)
        self.down = LinearWithoutBias(d_in, rank, rng=rng).astype(linear.weight.value.dtype)
        self.up = LinearWithoutBias(rank, d_out, rng=rng).astype(linear.weight.value.dtype)
        self.up.weight.value[...] = 0

    def forward(self, x: Array) -> Array:
        y: Array = self.frozen.forward(x) + self.up.forward(self.down.forward(x))
        return y

    def backward(self, d_y: Array) -> Array:
        via_change = self.down.backward(self.up.backward(d_y))
        d_x: Array = self.frozen.backward(d_y) + via_change  # x was used twice
        return d_x

    def merged(self) -> Layer:
        """One plain layer that gives the same: x @ W + x @ down @ up = x @ (W + down @ up)."""
        linear = copy.copy(self.frozen)
        change = self.down.weight.value @ self.up.weight.value  # (d_in, d_out)
        vars(linear)["weight"] = Frozen(linear.weight.value + change)
        thaw(linear)
        return linear
