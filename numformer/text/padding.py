"""Sentences of different lengths as one rectangular array."""

from collections.abc import Sequence

import numpy as np

from numformer.core import Array
from numformer.support.special_tokens import PAD_ID


def pad(sentences: Sequence[Sequence[int]]) -> Array:
    """(B, longest). Short sentences are filled up with padding on the right."""
    ids = np.full((len(sentences), max(map(len, sentences))), PAD_ID, np.int64)
    for row, sentence in zip(ids, sentences, strict=True):
        row[: len(sentence)] = sentence
    return ids


def trimmed(ids: Array) -> Array:
    """(B, T) without the last columns, if they are all padding. One column always stays."""
    used = np.flatnonzero((ids != PAD_ID).any(axis=0))
    return ids[:, : used.max(initial=0) + 1]
