"""masks (chapter 7)

Say which keys a query may not look at. Both masks are boolean, and True means hidden.

    padding_mask      ids (B, K)  ->  (B, 1, 1, K)        True where the id is PAD_ID
    look_ahead_mask   length      ->  (length, length)    a row for each query

Both broadcast against scores of shape (B, H, Q, K). A query may look at itself.

Read:   tutorials/07-attention.md, in the numformer repository
Check:  numformer exercises check masks
Stuck:  numformer exercises hint masks
"""

import numpy as np

PAD_ID = 0


def padding_mask(ids):
    """(B, K) -> (B, 1, 1, K). Hides padding keys from every head and every query."""
    raise NotImplementedError  # replace this line


def look_ahead_mask(length):
    """(Q, K). Hides from each query the keys that come after it."""
    raise NotImplementedError  # replace this line
