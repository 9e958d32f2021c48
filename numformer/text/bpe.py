"""Byte-pair encoding: again and again, join the two symbols that most often stand together."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import pairwise

Pair = tuple[int, int]
Word = tuple[int, ...]


def merge_pair(word: Word, pair: Pair, joined: int) -> Word:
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


def learn_merges(word_counts: Mapping[Word, int], num_merges: int, first_id: int) -> list[Pair]:
    """Up to `num_merges` pairs, in the order learned. Merge i makes the symbol `first_id + i`."""
    words, counts = list(word_counts), list(word_counts.values())
    pair_counts: Counter[Pair] = Counter()
    words_with: defaultdict[Pair, set[int]] = defaultdict(set)  # so a merge visits only these
    for index, word in enumerate(words):
        for pair in pairwise(word):
            pair_counts[pair] += counts[index]
            words_with[pair].add(index)

    queue = [(-count, pair) for pair, count in pair_counts.items()]  # commonest first
    heapq.heapify(queue)
    merges: list[Pair] = []
    while queue and len(merges) < num_merges:
        negative_count, best = heapq.heappop(queue)
        if -negative_count != pair_counts[best]:
            continue  # out of date: a later entry has this pair's present count
        if pair_counts[best] < 2:
            break
        changes: Counter[Pair] = Counter()
        for index in words_with.pop(best):
            for pair in pairwise(words[index]):
                changes[pair] -= counts[index]
            words[index] = merge_pair(words[index], best, first_id + len(merges))
            for pair in pairwise(words[index]):
                changes[pair] += counts[index]
                words_with[pair].add(index)
        for pair, change in changes.items():
            if change:
                pair_counts[pair] += change
                heapq.heappush(queue, (-pair_counts[pair], pair))
        merges.append(best)
    return merges


def apply_merges(word: Word, joined_ids: Mapping[Pair, int]) -> Word:
    """Replay the merges on one word, in the order learned, which is the order of their ids."""
    while known := [pair for pair in pairwise(word) if pair in joined_ids]:
        earliest = min(known, key=joined_ids.__getitem__)
        word = merge_pair(word, earliest, joined_ids[earliest])
    return word
