"""Wrong versions of attention, with one head and with many. Each class has one mistake."""

import math

from numformer.core import Array
from numformer.layers import MultiHeadAttention, ScaledDotProductAttention
from numformer.layers.attention import transpose
from numformer.layers.multi_head import merge_heads, split_heads


class Attention1(ScaledDotProductAttention):
    """softmax(query @ key.T / sqrt(d)) @ value."""

    def forward(
        self, query: Array, key: Array, value: Array, *, hide: Array | None = None
    ) -> Array:
        scale = 1 / math.sqrt(query.shape[-1])
        self.weights = self.softmax.forward(query @ transpose(key) * scale, hide=hide)
        self.remember(query, key, value, self.weights)
        out: Array = self.weights @ value
        return out

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        query, key, value, weights = self.recall()
        d_value = transpose(weights) @ d_out
        d_scores = self.softmax.backward(d_out @ transpose(value))
        d_query = d_scores @ key
        d_key = transpose(d_scores) @ query
        return d_query, d_key, d_value


class Attention2(ScaledDotProductAttention):
    """softmax(query @ key.T / sqrt(d)) @ value."""

    def forward(
        self, query: Array, key: Array, value: Array, *, hide: Array | None = None
    ) -> Array:
        scale = 1 / math.sqrt(query.shape[-1])
        self.weights = self.softmax.forward(query @ transpose(key) * scale, hide=hide)
        self.remember(query, key, value, self.weights, scale)
        out: Array = self.weights @ value
        return out

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        query, key, value, weights, scale = self.recall()
        d_value = transpose(weights) @ d_out
        d_scores = self.softmax.backward(d_out @ transpose(value)) * scale
        d_query = d_scores @ key
        d_key = transpose(d_scores) @ query
        return d_value, d_key, d_query


class Attention3(ScaledDotProductAttention):
    """softmax(query @ key.T / sqrt(d)) @ value."""

    def forward(
        self, query: Array, key: Array, value: Array, *, hide: Array | None = None
    ) -> Array:
        scale = 1 / math.sqrt(query.shape[-1])
        self.weights = self.softmax.forward(query @ transpose(key) * scale, hide=hide)
        self.remember(query, key, value, self.weights, scale)
        out: Array = self.weights @ value
        return out

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        query, key, value, weights, scale = self.recall()
        d_value = transpose(weights) @ d_out
        d_scores = self.softmax.backward(d_out @ transpose(value)) * scale
        d_query = d_scores @ key
        d_key = d_scores @ query
        return d_query, d_key, d_value


class Attention4(ScaledDotProductAttention):
    """softmax(query @ key.T / sqrt(d)) @ value."""

    def forward(
        self, query: Array, key: Array, value: Array, *, hide: Array | None = None
    ) -> Array:
        scale = 1 / math.sqrt(query.shape[-1])
        self.weights = self.softmax.forward(query @ transpose(key) * scale, hide=hide)
        self.remember(query, key, value, self.weights, scale)
        out: Array = self.weights @ value
        return out

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        query, key, value, weights, scale = self.recall()
        d_value = transpose(weights) @ d_out
        d_scores = d_out @ transpose(value) * scale
        d_query = d_scores @ key
        d_key = transpose(d_scores) @ query
        return d_query, d_key, d_value


class Attention5(ScaledDotProductAttention):
    """softmax(query @ key.T / sqrt(d)) @ value."""

    def forward(
        self, query: Array, key: Array, value: Array, *, hide: Array | None = None
    ) -> Array:
        scale = 1 / math.sqrt(query.shape[-1])
        self.weights = self.softmax.forward(query @ transpose(key) * scale, hide=hide)
        self.remember(query, key, value, self.weights, scale)
        out: Array = self.weights @ value
        return out

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        query, key, value, weights, scale = self.recall()
        d_value = transpose(weights) @ d_out
        d_scores = self.softmax.backward(d_out @ transpose(value)) * scale
        d_query = d_scores @ key
        d_key = transpose(query) @ d_scores
        return d_query, d_key, d_value


class MultiHead1(MultiHeadAttention):
    """Project, attend in H narrow slices at once, join the slices, and project again."""

    def forward(
        self, query: Array, key: Array, value: Array, *, hide: Array | None = None
    ) -> Array:
        q = split_heads(self.query.forward(query), self.num_heads)
        k = split_heads(self.key.forward(key), self.num_heads)
        v = split_heads(self.value.forward(value), self.num_heads)
        return self.output.forward(merge_heads(self.attention.forward(q, k, v, hide=hide)))

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        d_merged = self.output.backward(d_out)
        batch, length, _ = d_merged.shape
        d_heads = d_merged.reshape(batch, self.num_heads, length, -1)
        d_q, d_k, d_v = self.attention.backward(d_heads)
        d_query = self.query.backward(merge_heads(d_q))
        d_key = self.key.backward(merge_heads(d_k))
        d_value = self.value.backward(merge_heads(d_v))
        return d_query, d_key, d_value


class MultiHead2(MultiHeadAttention):
    """Project, attend in H narrow slices at once, join the slices, and project again."""

    def forward(
        self, query: Array, key: Array, value: Array, *, hide: Array | None = None
    ) -> Array:
        q = split_heads(self.query.forward(query), self.num_heads)
        k = split_heads(self.key.forward(key), self.num_heads)
        v = split_heads(self.value.forward(value), self.num_heads)
        return self.output.forward(merge_heads(self.attention.forward(q, k, v, hide=hide)))

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        d_merged = self.output.backward(d_out)
        d_heads = split_heads(d_merged, self.num_heads)
        d_q, d_v, d_k = self.attention.backward(d_heads)
        d_query = self.query.backward(merge_heads(d_q))
        d_key = self.key.backward(merge_heads(d_k))
        d_value = self.value.backward(merge_heads(d_v))
        return d_query, d_key, d_value
