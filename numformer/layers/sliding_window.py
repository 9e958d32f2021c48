"""Sliding-window attention, after Mistral 7B (Jiang and others, 2023): only the latest keys count.

It departs from the paper in two ways. The window includes the query's own token, as in the
published code. And the cache is no ring buffer: its oldest rows are cut off.
"""

from typing import Any

from numformer.cache import Cache
from numformer.core import Array
from numformer.layers.grouped_query import GroupedQueryAttention
from numformer.layers.masks import with_window
from numformer.support.checks import check_sequences, check_sizes


class SlidingWindowAttention(GroupedQueryAttention):
    """GroupedQueryAttention in which a token sees itself and the `window - 1` tokens before it.

    The other arguments are that layer's. A window is only a mask, so backward is the same too.
    """

    mixes = "positions"
    handles = ("padding", "cache")

    def __init__(
        self, d_model: int, num_heads: int, num_groups: int, *, window: int, **options: Any
    ) -> None:
        check_sizes(window=window)
        super().__init__(d_model, num_heads, num_groups, **options)
        self.window = window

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
        earlier = 0 if cache is None else min(cache.length_of(self), self.window - 1)
        hide = with_window(hide, query.shape[1], earlier + key.shape[1], self.window)
        out = super().forward(query, key, value, hide=hide, cache=cache)
        if cache is not None:
            cache.keep_last(self, self.window - 1)  # no later token will see the others
        return out
