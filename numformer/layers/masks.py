"""Masks. True means hidden, and each broadcasts against scores of shape (B, H, Q, K)."""

import numpy as np

from numformer.core import Array
from numformer.support.checks import check_arrays, check_hide
from numformer.support.special_tokens import PAD_ID


def padding_mask(ids: Array) -> Array:
    """(B, K) -> (B, 1, 1, K). Hides padding keys from every head and every query."""
    check_arrays(ids=ids)
    is_padding = ids == PAD_ID
    return is_padding[:, None, None, :]


def look_ahead_mask(length: int) -> Array:
    """(Q, K). Hides from each query the keys that come after it."""
    position = np.arange(length)
    return position[None, :] > position[:, None]


def causal_mask(length: int, earlier: int, padding: Array | None) -> Array | None:
    """For `length` new tokens after `earlier` ones: hides later keys, and the padding.

    One new token may see every key, so with no padding it needs no mask at all.
    """
    if length == 1 and earlier:
        return padding
    future = distance_mask(length, earlier + length, causal=True)  # (Q, K)
    return future if padding is None else future | padding


def distance_mask(queries: int, keys: int, causal: bool, window: int | None = None) -> Array:
    """(Q, K), for queries at the last Q positions. Hides later keys, and those outside a window.

    Each row is the one above, moved one place. So all rows are views of Q + K - 1 flags.
    """
    ahead = np.arange(1 - keys, queries)  # a key's position minus its query's
    hidden = ahead > 0 if causal else np.zeros(len(ahead), bool)
    if window is not None:
        hidden |= np.abs(ahead) >= window
    return np.lib.stride_tricks.sliding_window_view(hidden, keys)[::-1]


def with_window(hide: Array | None, queries: int, keys: int, window: int) -> Array:
    """The last `keys` columns of `hide`. They now also hide later keys, and those too far back."""
    far = distance_mask(queries, keys, causal=True, window=window)
    if hide is None:
        return far
    hide = np.asarray(hide)[..., -keys:]
    _check_fit(hide, queries, keys)
    return far if _is_only_causal(hide) else far | hide


def padding_in(hide: Array | None, length: int) -> Array:
    """The reverse of `causal_mask`: which of the last `length` keys are padding, (B, H, length)."""
    if hide is None or _is_only_causal(np.asarray(hide)):
        return np.zeros((1, 1, length), bool)
    hide = np.asarray(hide)[..., -length:]
    _check_fit(hide, length, length)
    hide = hide.reshape((1,) * (4 - hide.ndim) + hide.shape)
    padding = hide[:, :, -1:]  # what the last token cannot see
    if ((hide != padding) & ~distance_mask(length, length, causal=True)).any():
        raise ValueError(
            "a delta layer has one memory for all later tokens, so hide may mark padding and "
            "later tokens, and nothing else"
        )
    return padding[:, :, 0]


def first_position(earlier: int, padding: Array | None) -> int | Array | None:
    """The `start` of the new tokens, or None for 0. Each text counts from its first real token."""
    if padding is not None and padding[..., 0].any():
        return earlier - first_real_token(padding)  # (B,)
    return earlier or None


def first_real_token(padding: Array | None) -> int | Array:
    """For each text, how much padding stands on its left."""
    return 0 if padding is None else padding.all(axis=(1, 2)).argmin(axis=1)


def _check_fit(hide: Array, queries: int, keys: int) -> None:
    batch, heads = hide.shape[:2] if hide.ndim == 4 else (1, 1)
    check_hide(hide, (batch, heads, queries, keys))


def _is_only_causal(hide: Array) -> bool:
    """Is it a view such as `distance_mask` makes, which hides no earlier key? No Q * K work."""
    return hide.dtype == bool and hide.strides == (-1, 1) and not hide[-1].any()
