import re

from numformer.text.grammar import generate_pairs


def test_pairs_are_distinct_and_follow_the_seed():
    pairs = generate_pairs(500, 1)
    assert len(dict(pairs)) == 500 and pairs == generate_pairs(500, 1) != generate_pairs(500, 2)


def test_agreement_and_word_order():
    pairs = generate_pairs(8000, 0)
    for english, german in [
        (r"^An old dog ", r"^Ein alter Hund "),
        (r"^A small child ", r"^Ein kleines Kind "),
        (r"sees the \w+ fox", r"sieht.* den \w+en Fuchs|den \w+en Fuchs.* sieht\.$"),
        (r"help\w* a \w+ cat", r"einer \w+en Katze"),
        (r"^The .* can see", r" kann .* sehen\.$"),
        (r"^I know that .* has found", r"^Ich weiß, dass .* gefunden hat\.$"),
    ]:
        targets = [target for source, target in pairs if re.search(english, source)]
        assert targets and all(re.search(german, target) for target in targets)
