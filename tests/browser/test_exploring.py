"""The live explorer's experiments, without a browser."""

import json

import numpy as np
import pytest

import numformer as nf
from numformer.browser import answer, exploring, reversing
from numformer.support.errors import InputError
from tests.explorer.reading import array_of, picture_of

SOURCE, WRONG = "A dog runs.", "Ein Pferd rennt."


def spoiled(walk):
    stops = walk.told["stops"].items()
    weights = [(name, p) for name, stop in stops for p in stop["pictures"] if p["role"] == "weight"]
    return {f"{name}.{picture['name']}" for name, picture in weights if picture["verdict"]}


def test_the_target_is_the_translation_and_its_words_join_up_to_it():
    source = "A skateboarder in a T-shirt jumps, laughing."
    told = exploring.walk(source).told
    *words, end = (word["text"] for word in told["words"])
    assert [told["target"]] == nf.load().translate([source]) == ["".join(words).strip()]
    tokens = sum(word["tokens"] for word in told["words"])
    chance = np.prod([word["chance"] for word in told["words"]])
    assert end == "</s>" and told["loss"] == pytest.approx(-np.log(chance) / tokens, 1e-4)


def test_one_words_gradient_reaches_its_source_word_and_no_later_position():
    told = exploring.walk(SOURCE, WRONG, 1).told
    assert told["loss"] == pytest.approx(-np.log(told["words"][1]["chance"]), 1e-5)
    assert told["labels"]["tokens 0"][np.argmax(told["stops"]["source_input"]["byToken"])] == " dog"
    reached = [length > 0 for length in told["stops"]["target_input"]["byToken"]]
    assert reached == [True, True, False, False, False]


def test_each_step_raises_the_word_and_leaves_the_model_alone():
    before = exploring.walk(SOURCE, WRONG).told["loss"]
    history = exploring.steps(SOURCE, WRONG, 1, 7)
    assert (np.diff([each["chance"] for each in history]) > 0).all()
    assert "Hund" in history[0]["translation"] and "Pferd" in history[-1]["translation"]
    assert exploring.steps(SOURCE, WRONG, 1, 2) == history[:3]
    assert exploring.walk(SOURCE, WRONG).told["loss"] == before


def test_a_mistake_spoils_what_comes_before_it_and_nothing_after():
    place = "encoder.layers.1.feed_forward"
    walk, right = exploring.walk(SOURCE, "", None, "pre-norm-1", place), exploring.walk(SOURCE)
    layers = {".".join(name.split(".")[:4]) for name in spoiled(walk) if name.startswith("encoder")}
    blocks = ["0.self_attention", "0.feed_forward", "1.self_attention"]
    assert layers == {f"encoder.layers.{block}" for block in blocks}
    assert not any(name.startswith("decoder") for name in spoiled(walk))
    assert walk.told["mistake"]["sameLoss"] and not picture_of(walk, place, "output")["verdict"]
    should_be, lost = (array_of(right, place, name, "gradient") for name in ("x", "output"))
    np.testing.assert_allclose(array_of(walk, place, "x", "right"), should_be, atol=1e-6)
    np.testing.assert_allclose(array_of(walk, place, "x", "gradient"), should_be - lost, atol=1e-6)


@pytest.mark.parametrize(
    ("mistake", "place", "wanted"),
    [
        ("linear-7", "decoder.layers.0.feed_forward.sublayer.expand", {"bias"}),
        ("linear-5", "decoder.layers.0.feed_forward.sublayer.expand", {"bias"}),
        ("linear-4", "everywhere", set()),  # it divides by a batch of 1
    ],
)
def test_just_these_are_spoiled(mistake, place, wanted):
    walk = exploring.walk(SOURCE, "", None, mistake, place)
    assert spoiled(walk) == {f"{place}.{name}" for name in wanted}


def test_forgetting_every_residual_is_silent():
    walk = exploring.walk(SOURCE, "", None, "pre-norm-1", "everywhere")
    assert not walk.told["mistake"]["raised"] and len(spoiled(walk)) > 100


def test_a_keys_bias_is_known_for_rounding_and_a_querys_is_not():
    walk, heads = exploring.walk(SOURCE), "encoder.layers.0.self_attention.sublayer.heads"
    assert [picture_of(walk, f"{heads}.{n}", "bias")["isRounding"] for n in ("key", "query")] == [
        True,
        False,
    ]


def test_a_loud_mistake_and_one_in_forward():
    assert (
        "ValueError"
        in exploring.walk(SOURCE, "", None, "attention-5", "everywhere").told["mistake"]["raised"]
    )
    assert not exploring.walk(SOURCE, "", None, "layer-norm-8", "encoder.norm").told["mistake"][
        "sameLoss"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("word", [None, 1])
def test_every_mistake_has_an_answer(word):
    for mistake in exploring.mistakes():
        given = {"source": SOURCE, "word": word, "mistake": mistake["name"], "place": "everywhere"}
        text, numbers = answer(json.dumps({"call": "exploring.walk", "with": given}), print)
        assert json.loads(text)["told"]["mistake"]["planted"] == mistake["places"] and numbers


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"source": ""}, "blank"),
        ({"source": "dog " * 300}, "room for 48"),
        ({"source": SOURCE, "word": 9}, "no word 10"),
        ({"source": SOURCE, "mistake": "dropout-1"}, "no mistake"),
        ({"source": SOURCE, "mistake": "relu-1", "place": "encoder"}, "does not fit"),
    ],
)
def test_what_is_refused(given, message):
    text, _ = answer(json.dumps({"call": "exploring.walk", "with": given}), print)
    assert message in json.loads(text)["refused"]


@pytest.mark.parametrize("run", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_the_tiny_model_learns_and_its_attention_sharpens(run):
    first, last = reversing.advance(run, 0), reversing.advance(run, 1000)
    assert (first["right"], last["step"]) == (0, reversing.STEPS)
    assert last["right"] >= 30 and last["losses"][-1] < last["losses"][0] / 20
    assert np.max(first["attention"], -1).mean() < 0.4 < 0.7 < np.max(last["attention"], -1).mean()


def test_a_word_is_whole_and_the_least_likely_one_is_offered_for_a_change():
    told = exploring.walk("A man in a T-shirt runs.", "Ein Mann (im T-Shirt) Banane", -1).told
    words = [word["text"] for word in told["words"]]
    assert words == [" Ein", " Mann", " (", "im", " T-Shirt", ")", " Banane", "</s>"]
    assert told["word"] == np.argmin([word["chance"] for word in told["words"]]) > 0
    assert exploring.walk(SOURCE, "", exploring.A_WORD_TO_CHANGE).told["word"] == 1


def test_steps_are_taken_with_the_planted_mistake():
    right, wrong = (
        [each["chance"] for each in exploring.steps(SOURCE, WRONG, 1, 1, *planted)]
        for planted in [(), ("pre-norm-1", "everywhere")]
    )
    assert wrong[0] == pytest.approx(right[0], 1e-3) and wrong[1] != pytest.approx(right[1], 0.05)


def test_the_tiny_model_learns_in_spite_of_a_wrong_gradient():
    planted = "feed-forward-1", "decoder.layers.1.feed_forward.sublayer"
    right = reversing.advance(7, 3)["losses"]
    wrong = reversing.advance(7, reversing.STEPS, *planted)
    assert wrong["losses"][0] == right[0] and wrong["losses"][2] != right[2]
    assert wrong["right"] >= 24
    with pytest.raises(InputError, match="Training raised RuntimeError"):
        reversing.advance(7, 1, "feed-forward-2", "everywhere")


@pytest.mark.slow
def test_every_mistake_can_be_trained_with_or_says_why_not():
    for mistake in exploring.mistakes():
        planted = {"mistake": mistake["name"], "place": mistake["places"][-1]}
        for call, given in [
            ("reversing.advance", {"run": 0, "steps": 5}),
            ("exploring.steps", {"source": SOURCE, "target": WRONG, "word": 1, "count": 1}),
        ]:
            told = json.loads(answer(json.dumps({"call": call, "with": given | planted}), print)[0])
            assert "told" in told or " raised " in told["refused"], planted
