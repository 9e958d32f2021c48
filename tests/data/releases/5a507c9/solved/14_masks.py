"""masks: our solution."""

import numpy as np

PAD_ID = 0


def padding_mask(ids):
    """(B, K) -> (B, 1, 1, K). Hides padding keys from every head and every query."""
    is_padding = ids == PAD_ID
    return is_padding[:, None, None, :]


def look_ahead_mask(length):
    """(Q, K). Hides from each query the keys that come after it."""
    position = np.arange(length)
    return position[None, :] > position[:, None]
