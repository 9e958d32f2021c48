"""The two masks. True means hidden, and both broadcast against scores of shape (B, H, Q, K)."""

import numpy as np

from numformer.core import Array
from numformer.support.checks import check_arrays
from numformer.support.special_tokens import PAD_ID


def padding_mask(ids: Array) -> Array:
    """(B, K) -> (B, 1, 1, K). Hides padding keys from every head and every query."""
    check_arrays(ids=ids)
    is_padding: Array = ids == PAD_ID
    return is_padding[:, None, None, :]


def look_ahead_mask(length: int) -> Array:
    """(Q, K). Hides from each query the keys that come after it."""
    position = np.arange(length)
    return position[None, :] > position[:, None]
