"""LoRA (Hu and others, 2021): leave a weight as it is, and learn a low-rank change to it."""

import numpy as np

from numformer.core import Array, Layer, Seed
from numformer.freezing import freeze, unfreeze
from numformer.layers.linear import Linear
from numformer.support.checks import check_sizes
from numformer.swap import with_own_gradients


class LoRA(Layer):
    """y = frozen(x) + up(down(x)), where `down` goes to only `rank` columns.

    `up` starts at zero, so at first y is what `linear` gives. That layer is left as it was.
    """

    mixes = "features"

    def __init__(self, linear: Linear, rank: int, *, rng: Seed = None) -> None:
        check_sizes(rank=rank)
        d_in, d_out = linear.weight.value.shape
        rng = np.random.default_rng(rng)
        self.frozen = with_own_gradients(linear)  # a twin, with the same arrays
        freeze(self.frozen)
        self.down = Linear(d_in, rank, bias=False, rng=rng).astype(linear.weight.value.dtype)
        self.up = Linear(rank, d_out, bias=False, rng=rng).astype(linear.weight.value.dtype)
        self.up.weight.value[...] = 0

    def forward(self, x: Array) -> Array:
        return self.frozen.forward(x) + self.up.forward(self.down.forward(x))

    def backward(self, d_y: Array) -> Array:
        via_change = self.down.backward(self.up.backward(d_y))
        return self.frozen.backward(d_y) + via_change  # x was used twice

    def merged(self) -> Linear:
        """One plain layer that gives the same: x @ W + x @ down @ up = x @ (W + down @ up)."""
        linear = self.frozen.astype(self.frozen.weight.value.dtype)  # a copy
        linear.weight.value += self.down.weight.value @ self.up.weight.value  # (d_in, d_out)
        unfreeze(linear)
        return linear
