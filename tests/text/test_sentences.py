import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numformer.text.sentences import joined, sentences_of


@pytest.mark.parametrize(
    "sentences",
    [
        ["A dog runs.", "Two men sit!", "Why?", "nobody knows."],
        ["Mr. Smith and Dr. J. Jones hold a U.S. flag, e.g. on St. Patrick's Day."],
        [
            '"Stop!" she said.',
            'He said "Go."',
            "It was 3.5 km in 2020.",
            "Then no.",
            "Wait... what?",
        ],
        ["Am 3. Mai trägt er No. 5."],
        ["我在这里。", "他呢？"],
        [""],
    ],
)
def test_a_text_is_cut_into_its_sentences(sentences):
    assert sentences_of(joined(sentences)) == sentences


@settings(derandomize=True, deadline=None)
@given(st.text('ab. !?"。3'))
def test_no_character_is_lost(text):
    assert "".join(sentences_of(text)).replace(" ", "") == text.replace(" ", "")
