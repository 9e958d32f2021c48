from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from numformer.text import Tokenizer
from numformer.text.bpe import learn_merges, merge_pair
from numformer.text.grammar import generate_pairs

TOKENIZER = Tokenizer.learn([text for pair in generate_pairs(200, 0) for text in pair], 200)
any_text = st.text(st.characters(exclude_categories=[]) | st.sampled_from(" \t\nder Hund."))


@settings(deadline=None, derandomize=True)
@given(any_text)
@example("<pad> </s> <s> @@ \u2581a \u2423 <0x41>")
@example("हिन्दी में 👩‍👩‍👧 e\u0301 你好。")
@example("  two  spaces \u00a0\r\n ")
@example("\ud83d\ude00")
def test_any_text_survives_whether_seen_or_not(text):
    for tokenizer in (TOKENIZER, Tokenizer.learn([text, text], 20)):
        ids = tokenizer.encode(text)
        assert tokenizer.decode(ids) == text
        assert min(ids, default=3) >= 3


def test_common_words_are_one_token_and_punctuation_stands_alone():
    assert TOKENIZER.pieces(TOKENIZER.encode("the dog.")) == [" the", " dog", "."]
    assert TOKENIZER.pieces([0, 1, 2, *TOKENIZER.encode("é")[1:]]) == [
        *["<pad>", "<s>", "</s>"],
        *["<0xC3>", "<0xA9>"],
    ]


def test_vowel_signs_stay_in_their_word():
    assert len(Tokenizer.learn(["हिन्दी"] * 2, 10).encode("हिन्दी")) == 1


def test_a_huge_line_without_spaces_is_cut_into_short_words():
    line = "abc" * 33_334
    tokenizer = Tokenizer.learn([line], 50)
    ids = tokenizer.encode(line)
    assert tokenizer.decode(ids) == line and max(map(len, tokenizer.pieces(ids))) <= 33


@settings(deadline=None, derandomize=True)
@given(st.dictionaries(st.lists(st.integers(0, 2), max_size=9).map(tuple), st.integers(1, 4)))
def test_quick_learning_equals_counting_afresh_for_each_merge(word_counts):
    words, wanted = list(word_counts.items()), []
    for new_id in range(3, 11):
        counts = Counter(pair for word, count in words for pair in list(pairwise(word)) * count)
        if max(counts.values(), default=0) >= 2:
            wanted.append(min(counts, key=lambda pair, counts=counts: (-counts[pair], pair)))
            words = [(merge_pair(word, wanted[-1], new_id), count) for word, count in words]
    assert learn_merges(word_counts, 8, first_id=3) == wanted


def test_overlapping_pairs_merge_from_the_left():
    assert merge_pair((1, 1, 1, 2, 1, 1), (1, 1), 9) == (9, 1, 2, 9)


def test_an_id_outside_the_vocabulary_is_named():
    with pytest.raises(ValueError, match="-1"):
        TOKENIZER.decode([-1])
