"""Multi-head attention, and the two ways in which a Transformer wires it up."""

import numpy as np

from numformer.cache import Cache, given
from numformer.core import Array, Layer, Seed
from numformer.layers.attention import ScaledDotProductAttention
from numformer.layers.linear import Linear
from numformer.support.checks import check_heads, check_sequences


class MultiHeadAttention(Layer):
    """Project, attend in H narrow slices at once, join the slices, and project again.

    query is (B, Q, D), key and value are (B, K, D), and the output is (B, Q, D).
    `hide` is (Q, K), or 4-D and broadcastable to (B, H, Q, K).
    """

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(
        self, d_model: int, num_heads: int, *, dropout: float = 0.0, rng: Seed = None
    ) -> None:
        check_heads(d_model, num_heads)
        rng = np.random.default_rng(rng)
        self.num_heads = num_heads
        self.query = Linear(d_model, d_model, rng=rng)
        self.key = Linear(d_model, d_model, rng=rng)
        self.value = Linear(d_model, d_model, rng=rng)
        self.attention = ScaledDotProductAttention(dropout, rng=rng)
        self.output = Linear(d_model, d_model, rng=rng)

    @property
    def weights(self) -> Array | None:
        """The (B, H, Q, K) attention weights of the latest forward pass."""
        return self.attention.weights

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
        q = split_heads(self.query.forward(query), self.num_heads)  # (B, H, Q, d)
        k = split_heads(self.key.forward(key), self.num_heads)  # (B, H, K, d)
        v = split_heads(self.value.forward(value), self.num_heads)  # (B, H, K, d)
        if cache is not None:  # chapter 11: the earlier tokens' keys and values come first
            k, v = cache.extend(self, k, v)
        heads = self.attention.forward(q, k, v, hide=hide)  # (B, H, Q, d)
        return self.output.forward(merge_heads(heads))  # (B, Q, D)

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        # Splitting and merging only move numbers, so each one's backward pass is the other.
        d_heads = split_heads(self.output.backward(d_out), self.num_heads)
        d_q, d_k, d_v = self.attention.backward(d_heads)
        d_value = self.value.backward(merge_heads(d_v))
        d_key = self.key.backward(merge_heads(d_k))
        d_query = self.query.backward(merge_heads(d_q))
        return d_query, d_key, d_value


def split_heads(x: Array, num_heads: int) -> Array:
    """(B, T, D) -> (B, H, T, d). Head h gets columns h * d up to (h + 1) * d of every token."""
    batch, length, width = x.shape
    return x.reshape(batch, length, num_heads, width // num_heads).transpose(0, 2, 1, 3)


def merge_heads(x: Array) -> Array:
    """(B, H, T, d) -> (B, T, D). Undoes `split_heads`."""
    batch, num_heads, length, width = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, num_heads * width)


class SelfAttention(Layer):
    """A sequence x of shape (B, T, D) looks at itself: it is query, key and value."""

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(self, heads: MultiHeadAttention) -> None:
        self.heads = heads

    def forward(self, x: Array, *, hide: Array | None = None, cache: Cache | None = None) -> Array:
        return self.heads.forward(x, x, x, hide=hide, **given(cache=cache))

    def backward(self, d_out: Array) -> Array:
        d_query, d_key, d_value = self.heads.backward(d_out)
        return d_query + d_key + d_value  # used three times, so three gradients add up


class CrossAttention(Layer):
    """The target x (B, T, D) asks, and the encoder's memory (B, S, D) is key and value."""

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(self, heads: MultiHeadAttention) -> None:
        self.heads = heads

    def forward(
        self, x: Array, memory: Array, *, hide: Array | None = None, cache: Cache | None = None
    ) -> Array:
        if cache is not None:  # chapter 11: the beams of one sentence ask together
            source = cache.source
            out = self.heads.forward(source.group(x), memory, memory, hide=hide, cache=source)
            return source.ungroup(out)
        return self.heads.forward(x, memory, memory, hide=hide)

    def backward(self, d_out: Array) -> tuple[Array, Array]:
        d_x, d_key, d_value = self.heads.backward(d_out)
        return d_x, d_key + d_value
