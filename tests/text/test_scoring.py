import pytest

from numformer.text.scoring import score


@pytest.mark.parametrize(
    "reference, near_miss, tokenizer",
    [
        ("Der Hund läuft durch den Garten.", "Der Hund läuft durch den Wald.", "13a"),
        ("小狗在花园里跑来跑去。", "小狗在花园里跑。", "zh"),
        ("いぬがにわをはしっています。", "いぬがにわをはしる。", "char"),
    ],
)
def test_bleu_splits_words_as_the_language_needs(reference, near_miss, tokenizer):
    (_, bleu, signature), (name, chrf, _) = score([near_miss], [reference])
    assert f"tok:{tokenizer}|" in signature and 30 < bleu < 100
    assert name == "chrF" and 30 < chrf < 100
