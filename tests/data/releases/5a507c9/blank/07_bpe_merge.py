"""bpe_merge (chapter 5)

Write the step that byte-pair encoding repeats: join two neighbouring symbols into one.

    word     a tuple of ids, perhaps empty
    pair     a tuple of two ids
    joined   the id of the new symbol
    result   a tuple of ids

merge_pair((5, 6, 7, 5, 6), (5, 6), 9) is (9, 7, 9). No symbol can be part of two merges.

Read:   tutorials/05-tokens-and-positions.md, in the numformer repository
Check:  numformer exercises check bpe_merge
Stuck:  numformer exercises hint bpe_merge
"""

import numpy as np


def merge_pair(word, pair, joined):
    """Replace each occurrence of `pair` in `word` by `joined`, from left to right."""
    raise NotImplementedError  # replace this line
