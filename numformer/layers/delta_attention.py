"""What stands in the place of attention in Gated DeltaNet (Yang, Kautz and Hatamizadeh, 2025).

It departs from the paper by being plainer. Queries, keys and values get no short convolution and
no SiLU, the output has no gate, and the decay is a sigmoid, as beta is.
"""

import numpy as np

from numformer.cache import Cache, given
from numformer.core import Array, Layer, Parameter, Seed
from numformer.layers.attention import transpose
from numformer.layers.delta_rule import DeltaRule
from numformer.layers.linear import Linear
from numformer.layers.masks import padding_in
from numformer.layers.multi_head import merge_heads, split_heads
from numformer.layers.rms_norm import RMSNorm
from numformer.layers.sums import row_sum
from numformer.support.checks import check_groups, check_sequences


class DeltaAttention(Layer):
    """MultiHeadAttention with a DeltaRule inside. All inputs and the output are (B, T, D).

    Queries and keys are brought to length 1. Each head's beta and decay are made from `key`. A
    token never sees later ones, so `hide` may be a look-ahead mask, padding, or both, and no other.
    """

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(
        self, d_model: int, num_heads: int, *, head_width: int | None = None, rng: Seed = None
    ) -> None:
        check_groups(d_model, num_heads, num_heads, head_width)
        rng, width = np.random.default_rng(rng), head_width or d_model // num_heads
        self.num_heads = num_heads
        self.query = Linear(d_model, num_heads * width, bias=False, rng=rng)
        self.key = Linear(d_model, num_heads * width, bias=False, rng=rng)
        self.value = Linear(d_model, num_heads * width, bias=False, rng=rng)
        self.beta = Linear(d_model, num_heads, rng=rng)
        self.decay = Linear(d_model, num_heads, rng=rng)
        # At first, the heads remember for between 4 and about 50 tokens.
        self.decay.bias = Parameter(np.linspace(4, 1, num_heads, dtype=np.float32))
        self.rule: Layer = DeltaRule()
        self.norm = RMSNorm(width)
        self.output = Linear(num_heads * width, d_model, bias=False, rng=rng)

    def forward(
        self,
        query: Array,
        key: Array,
        value: Array,
        *,
        hide: Array | None = None,
        cache: Cache | None = None,
    ) -> Array:
        check_sequences(query, key, value)
        q, q_length = unit(split_heads(self.query.forward(query), self.num_heads))  # (B, H, T, d)
        k, k_length = unit(split_heads(self.key.forward(key), self.num_heads))
        v = split_heads(self.value.forward(value), self.num_heads)
        padding = padding_in(hide, key.shape[1])  # which must leave the state as it is
        beta = np.where(padding, 0, sigmoid(transpose(self.beta.forward(key))))  # (B, H, T)
        decay = np.where(padding, 1, sigmoid(transpose(self.decay.forward(key))))
        heads = self.rule.forward(q, k, v, beta, decay, **given(cache=cache))
        self.remember(q, q_length, k, k_length, beta, decay)
        return self.output.forward(merge_heads(self.norm.forward(heads)))

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        q, q_length, k, k_length, beta, decay = self.recall()
        d_heads = self.norm.backward(split_heads(self.output.backward(d_out), self.num_heads))
        d_q, d_k, d_v, d_beta, d_decay = self.rule.backward(d_heads)
        # The slope of a sigmoid s is s * (1 - s), which is 0 at the padding's 0 and 1.
        via_decay = self.decay.backward(transpose(d_decay * decay * (1 - decay)))
        via_beta = self.beta.backward(transpose(d_beta * beta * (1 - beta)))
        d_value = self.value.backward(merge_heads(d_v))
        via_k = self.key.backward(merge_heads(unit_backward(d_k, k, k_length)))
        d_query = self.query.backward(merge_heads(unit_backward(d_q, q, q_length)))
        return d_query, via_k + via_beta + via_decay, d_value


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(x / 2)  # 1 / (1 + exp(-x)), in a form that cannot overflow


def unit(x: Array) -> tuple[Array, Array]:
    """Each row divided by its length, and that length."""
    length = np.sqrt(row_sum(x * x) + 1e-6)
    return x / length, length


def unit_backward(d_y: Array, y: Array, length: Array) -> Array:
    """As in RMSNorm: a change along the row itself is divided away."""
    return (d_y - y * row_sum(d_y * y)) / length
