"""bpe_merge: our solution."""

import numpy as np


def merge_pair(word, pair, joined):
    """Replace each occurrence of `pair` in `word` by `joined`, from left to right."""
    merged = []
    index = 0
    while index < len(word):
        if word[index : index + 2] == pair:
            merged.append(joined)
            index += 2
        else:
            merged.append(word[index])
            index += 1
    return tuple(merged)
