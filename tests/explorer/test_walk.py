"""`numformer explore`: the page holds what the plain forward and backward give, for any model."""

import re
from pathlib import Path

import numpy as np
import pytest

import numformer as nf
from numformer import layers
from numformer.explorer import lessons, pictures, write_page
from numformer.explorer.standalone import ASSETS
from numformer.model import Classifier, MaskedModel
from numformer.support.errors import InputError
from numformer.tasks.classification.classifier import TextClassifier
from numformer.tasks.generation.generator import TextGenerator
from numformer.tasks.text_model import TextModel
from numformer.text import Tokenizer
from numformer.text.tokenizer import RunningTextTokenizer
from tests.builders import FAMILIES, ROOT, one_stack_model, small_model, weights_of
from tests.explorer.reading import array_of, picture_of, walk_in
from tests.own_layers import CHANGES

TOKENIZER = Tokenizer.learn(["the cat sat on a mat", "die Katze sitzt"] * 2, 40)
CROSS = "decoder.layers.1.cross_attention.sublayer.heads"


def translator(**changes):
    return nf.Translator(small_model(vocab_size=len(TOKENIZER), **changes), TOKENIZER)


@pytest.fixture
def walk(tmp_path):
    def walk(loaded, *texts):
        write_page(tmp_path / "page.html", loaded, *texts)
        return walk_in(tmp_path / "page.html")

    return walk


def plain_pass(model, inputs, targets, ignore_id=0):
    loss = nf.CrossEntropy(ignore_id=ignore_id)
    model.eval().zero_grad()
    with nf.record(model) as calls:
        value = loss.forward(model.forward(*map(np.array, inputs)), np.array(targets))
        model.backward(loss.backward())
    return value, calls


def translating(model, source, target):
    source, target = TOKENIZER.encode(source), TOKENIZER.encode(target)
    return plain_pass(model, [[[*source, 2]], [[1, *target]]], [[*target, 2]])


def assert_same(shown, array):
    np.testing.assert_allclose(shown.ravel(), np.ravel(array), 1e-6, 1e-12)


@pytest.mark.parametrize("norm", ["pre", "post"])
def test_every_array_and_gradient_is_the_librarys(walk, norm):
    loaded = translator(norm=norm, dropout=0.3, positions="learned")
    before, shown = weights_of(loaded.model), walk(loaded, "the cat sat", "die Katze")
    assert loaded.model.training and not any(p.grad.any() for p in loaded.model.parameters())
    np.testing.assert_equal(weights_of(loaded.model), before)

    loss, calls = translating(loaded.model, "the cat sat", "die Katze")
    assert shown.told["loss"] == pytest.approx(loss)
    idle = layers.Dropout | layers.Identity
    paths = [path for path in calls if path and not isinstance(calls[path].layer, idle)]
    assert list(shown.told["stops"]) == ["model", *paths, "loss"]
    for path in paths[:-1]:
        call, told = calls[path], shown.told["stops"][path]["pictures"]
        assert_same(array_of(shown, path, "output"), call.output)
        assert_same(array_of(shown, path, "output", "gradient"), call.d_output)
        inputs = [each["name"] for each in told if each["role"] == "input"]
        for name, value, gradient in zip(inputs, call.inputs, call.d_inputs, strict=False):
            assert_same(array_of(shown, path, name), value)
            assert_same(array_of(shown, path, name, "gradient"), gradient)
        if isinstance(call.layer, layers.Linear):
            assert_same(array_of(shown, path, "weight", "gradient"), call.layer.weight.grad)


def test_the_vocabulary_is_shown_by_the_tokens_that_matter(walk):
    loaded = translator()
    shown = walk(loaded, "the cat the", "die Katze")
    _, calls = translating(loaded.model, "the cat the", "die Katze")
    labels, pieces = shown.told["labels"], TOKENIZER.pieces(range(len(TOKENIZER)))
    assert labels["classes"][:3] == [" die", " Katze", "</s>"] and len(labels["classes"]) == 15
    ids = [pieces.index(piece) for piece in labels["classes"]]
    assert_same(array_of(shown, "loss", "logits", "gradient"), calls[""].d_output[0][:, ids])
    assert_same(array_of(shown, "output", "weight"), loaded.model.output.weight.value[ids])
    rows = labels[picture_of(shown, "source_input.embedding", "weight")["rows"]]
    assert rows == [" the", " cat", "</s>"]
    table = loaded.model.source_input.embedding.weight.grad[[*map(pieces.index, rows)]]
    assert_same(array_of(shown, "source_input.embedding", "weight", "gradient"), table)


def test_axes_are_told_apart_where_all_sizes_are_equal(walk):
    shown = walk(translator(d_model=9), "the cat", "die Katze")  # 3 tokens, heads, and features

    def axes(stop, name):
        return [picture_of(shown, stop, name)[axis] for axis in ("rows", "columns")]

    assert picture_of(shown, f"{CROSS}.attention", "key")["shape"] == [1, 3, 3, 3]
    assert axes(f"{CROSS}.attention", "weights") == ["tokens 1", "tokens 0"]
    assert axes(f"{CROSS}.attention", "key") == ["tokens 0", None]
    assert axes(f"{CROSS}.query", "x") == ["tokens 1", None]


@pytest.mark.parametrize("change", CHANGES)
def test_a_model_with_layers_of_ones_own(walk, change):
    loaded = translator()
    CHANGES[change][0](loaded.model)
    shown = walk(loaded, "the cat sat", "die Katze")
    loss, calls = translating(loaded.model, "the cat sat", "die Katze")
    assert shown.told["loss"] == pytest.approx(loss)
    assert_same(array_of(shown, "encoder", "x", "gradient"), calls["encoder"].d_inputs[0])
    own = [each for each in shown.told["lessons"].values() if "formulas" not in each]
    assert len(own) == (change not in ("our layer in a new place", "a layer less"))
    assert all(each["source"]["forward"]["file"] == "own_layers.py" for each in own)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_language_model_with_a_target_and_without(walk, family):
    tokenizer = RunningTextTokenizer.learn(["the cat sat on a mat"] * 2, 40)
    model = one_stack_model(vocab_size=len(tokenizer), **FAMILIES[family])
    ids = tokenizer.encode("the cat sat on")
    whole = walk(TextGenerator(model, tokenizer), "the cat sat on")
    assert whole.told["loss"] == pytest.approx(plain_pass(model, [[ids[:-1]]], [ids[1:]], -1)[0])
    assert all("formulas" in lesson for lesson in whole.told["lessons"].values())
    end = walk(TextGenerator(model, tokenizer), "the cat", "sat on")
    assert [word["text"] for word in end.told["words"]] == [" sat", " on"]
    assert end.told["loss"] == pytest.approx(
        plain_pass(model, [[ids[:-1]]], [[-1, *ids[2:]]], -1)[0]
    )


def test_a_classifier(walk):
    model = one_stack_model(Classifier, len(TOKENIZER), num_classes=2)
    classifier = TextClassifier(model, TOKENIZER, labels=["bad", "good"])
    ((label, chance),) = classifier.classify(["the cat"])
    (word,) = walk(classifier, "the cat").told["words"]
    assert (word["text"], word["chance"]) == (label, pytest.approx(chance))
    other = walk(classifier, "the cat", {"bad": "good", "good": "bad"}[label])
    assert other.told["loss"] == pytest.approx(-np.log(1 - chance))
    with pytest.raises(InputError, match="no label of this model; it has `bad` and `good`"):
        walk(classifier, "the cat", "fine")


class Words:
    known = ["[MASK]", "the", "cat", "sat"]

    def encode(self, text, framed=True):
        return [self.known.index(word) for word in text.split()]

    def pieces(self, ids):
        return [self.known[id] for id in ids]

    def decode(self, ids):
        return " ".join(self.pieces(ids))


def test_a_masked_model(walk):
    masked = TextModel(one_stack_model(MaskedModel, 4), Words())
    shown = walk(masked, "the [MASK] sat", "cat")
    loss, _ = plain_pass(masked.model, [[[1, 0, 3]]], [[-1, 2, -1]], -1)
    assert shown.told["loss"] == pytest.approx(loss)
    assert all("formulas" in lesson for lesson in shown.told["lessons"].values())
    assert walk(masked, "the [MASK] sat").told["loss"] <= loss
    for texts, message in [(["the cat"], r"write \[MASK\]"), (["[MASK]", "the cat"], "one token")]:
        with pytest.raises(InputError, match=message):
            walk(masked, *texts)


def test_a_large_walk_shows_less_and_never_rounds(walk, monkeypatch):
    loaded = translator(d_model=96, d_ff=200)
    whole = walk(loaded, "the cat sat", "die Katze")
    monkeypatch.setattr(pictures, "MOST_BYTES", len(whole.numbers) // 5)
    part = walk(loaded, "the cat sat", "die Katze")
    assert len(part.numbers) <= pictures.MOST_BYTES
    kept = array_of(part, "encoder", "output")
    assert kept.shape[-1] < picture_of(part, "encoder", "output")["whole"][-1] == 96
    assert np.array_equal(kept, array_of(whole, "encoder", "output")[..., : kept.shape[-1]])


def test_weights_that_are_not_finite_still_make_a_page(walk):
    loaded = translator()
    loaded.model.encoder.layers[1].feed_forward.norm.gain.value[0] = np.nan
    with np.errstate(all="ignore"):
        shown = walk(loaded, "the cat", "die")
    assert shown.told["loss"] is None and np.isfinite(array_of(shown, "encoder", "x")).all()


def test_every_lesson_names_a_section_of_the_course():
    for lesson in lessons.LESSONS.values():
        chapter, heading = lesson.section.split("#")
        text = (ROOT / "tutorials" / f"{chapter}.md").read_text(encoding="utf-8")
        assert re.search(rf"(?m)^#+ {re.escape(heading)}$", text), lesson.section


def test_no_script_sets_text_as_html():
    scripts = [*ASSETS.glob("*.js"), *(ROOT / "tutorials/tools/site/scripts").glob("*.js")]
    texts = [script.read_text(encoding="utf-8") for script in scripts]
    assert len(texts) > 15 and not re.search(r"(inner|outer|Adjacent)HTML|eval\(", "".join(texts))


def test_the_command(command):
    source = "</script><b>$style 你"
    status, said = command("explore", source, "--out", "page.html")
    text = Path("page.html").read_text(encoding="utf-8")
    assert status == 0 and "the model's own answer" in said and "never saw" in said
    assert walk_in(Path("page.html")).told["source"] == source and "<b>" not in text
    assert str(ROOT) not in text and not re.search(r"(src|href)=\"(?!data:)", text)


def test_the_longest_sentence_stays_under_15_mb(command):
    assert command("explore", "a " * 47, "ein " * 47, "--out", "page.html")[0] == 0
    assert Path("page.html").stat().st_size < 15e6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([" \u200b", "--out", "p.html"], "the source is blank"),
        (["dog " * 300, "--out", "p.html"], "the source has 301 tokens"),
        (["A dog", "Hund " * 48, "--out", "p.html"], "the target has 49 tokens"),
        (["A dog", "--out", "model.npz"], "must be an .html file"),
        (["A dog", "--out", "nowhere/p.html"], "in a folder that exists"),
        (["A dog", "--out", "p.html", "--book", "javascript:x"], "must begin with https://"),
    ],
)
def test_what_is_refused(command, arguments, message):
    status, said = command("explore", *arguments)
    assert status == 1 and message in said and not list(Path().iterdir())


def test_a_chinese_target_is_not_one_long_word(walk):
    tokenizer = Tokenizer.learn(["we meet", "我们明天见。", "明天", "我们"] * 2, 2)
    chinese = nf.Translator(small_model(vocab_size=len(tokenizer)), tokenizer)
    words = [word["text"] for word in walk(chinese, "we meet", "我们明天见。").told["words"]]
    assert words == [*tokenizer.pieces(tokenizer.encode("我们明天见。")), "</s>"] and len(words) > 4
