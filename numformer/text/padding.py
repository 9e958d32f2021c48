"""Sentences of different lengths as one rectangular array."""

from collections.abc import Iterable, Sequence, Sized

import numpy as np

from numformer.core import Array
from numformer.support.special_tokens import PAD_ID


def pad(sentences: Sequence[Sequence[int]]) -> Array:
    """(B, longest). Short sentences are filled up with padding on the right."""
    ids = np.full((len(sentences), max(map(len, sentences))), PAD_ID, np.int64)
    for row, sentence in zip(ids, sentences, strict=True):
        row[: len(sentence)] = sentence
    return ids


def of_equal_length(batches: Iterable[Iterable[int]], texts: Sequence[Sized]) -> list[list[int]]:
    """These batches of indices, split so that none of them needs padding."""
    split: dict[tuple[int, int], list[int]] = {}
    for number, batch in enumerate(batches):
        for index in batch:
            split.setdefault((number, len(texts[index])), []).append(index)
    return list(split.values())
