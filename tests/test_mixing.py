"""Declarations: they alone decide on the short cuts, and the checker tests them."""

import copy
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import numformer as nf
from numformer import layers, mixing
from numformer.core import named_layers
from numformer.model import Classifier, MaskedModel
from numformer.text import RunningTextTokenizer
from tests.builders import FAMILIES, one_stack_model, ragged_batch, small_model
from tests.own_layers import Centre, Chain, RunningMean, Tanh

X = np.random.default_rng(0).normal(size=(2, 5, 4))
IDS = np.random.default_rng(0).integers(13, size=(2, 7))
TOKENIZER = RunningTextTokenizer.learn(["the cat sat on a mat"], 3)


def declared(cls, mixes, *handles):
    return type(cls.__name__, (cls,), {"mixes": mixes, "handles": handles})


class Window(layers.ScaledDotProductAttention):
    mixes, handles = "positions", ("padding", "cache")
    is_aligned = True

    def forward(self, query, key, value, *, hide=None):
        keys, queries = np.arange(key.shape[-2]), np.arange(query.shape[-2])
        queries += (len(keys) - len(queries)) * self.is_aligned
        far = queries[:, None] - keys >= 3
        return super().forward(query, key, value, hide=far if hide is None else hide | far)


class Unmasked(layers.ScaledDotProductAttention):
    def forward(self, query, key, value, *, hide=None):
        return super().forward(query, key, value)


class Sink(layers.ScaledDotProductAttention):
    """It favours the first key, which is padding if that is on the left."""

    mixes, handles = "positions", ("padding",)

    def forward(self, query, key, value, *, hide=None):
        others = np.arange(key.shape[-2])[None] > 0
        return super().forward(query, key, value, hide=others if hide is None else hide | others)


class Noisy(layers.Dropout):
    def forward(self, x):
        return super().forward(x)


class Counting(Tanh):
    def __init__(self):
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x)


def test_every_layer_of_ours_declares():
    models = [small_model(), *(one_stack_model(**changes) for changes in FAMILIES.values())]
    models += [one_stack_model(MaskedModel), one_stack_model(Classifier)]
    assert all(layer.mixes for model in models for _, layer in named_layers(model))


def test_a_declaration_ends_where_forward_is_replaced():
    assert (RunningMean.mixes, Unmasked.mixes, Unmasked.handles) == (None, None, ())
    assert type("Mine", (layers.ReLU,), {}).mixes == "features"
    with pytest.raises(ValueError, match="must be one of"):
        declared(Tanh, "tokens")


@pytest.mark.parametrize(
    ("cls", "allowed"),
    [
        (declared(Tanh, "features"), "batches padding cache"),
        (declared(Tanh, "positions", "padding"), "batches padding"),
        (declared(Tanh, "positions"), "batches"),
        (declared(Tanh, "examples"), ""),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_declaration_alone_decides(cls, allowed):
    model = one_stack_model()
    model.dropout = cls()
    assert [
        s for s in ("batches", "padding", "cache") if mixing.allows(model, s)
    ] == allowed.split()


def test_an_undeclared_layer_is_told_of_once():
    model = small_model()
    nf.swap_layers(model, layers.ReLU, type("Mine", (Tanh,), {}))
    trainer = nf.Trainer(model, nf.Adam(model.parameters()))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trainer.step(*ragged_batch()), trainer.step(*ragged_batch())
    (warning,) = caught
    assert "Mine at `encoder.layers.0" in str(warning.message)
    assert '`mixes = "features"`' in str(warning.message) and warning.filename == __file__


@pytest.mark.filterwarnings("ignore:.*length limit")
def test_a_layer_that_reads_padding_gets_none():
    translator = nf.Translator(small_model(vocab_size=len(TOKENIZER)), TOKENIZER)
    translator.model.encoder.norm = declared(RunningMean, "positions")()
    texts = ["the cat", "a mat sat on the cat", "the mat"]
    assert translator.translate(texts) == [translator.translate([text])[0] for text in texts]


@pytest.mark.parametrize("family", ["gpt", "llama"])
def test_an_attention_of_ones_own_uses_the_cache(family):
    model, cache = one_stack_model(**FAMILIES[family]), nf.Cache()
    nf.swap_layers(model, layers.ScaledDotProductAttention, Window)
    stepwise = np.hstack([model.forward(IDS[:, [t]], cache=cache) for t in range(7)])
    assert_allclose(stepwise, model.forward(IDS), atol=1e-10)


def test_a_copy_of_a_cache_goes_on_by_itself():
    model, cache = one_stack_model(), nf.Cache()
    model.forward(IDS[:, :4], cache=cache)
    model.forward(IDS[::-1, 4:], cache=copy.deepcopy(cache))
    assert_allclose(model.forward(IDS[:, 4:], cache=cache), model.forward(IDS)[:, 4:], atol=1e-10)


def test_a_prompt_that_was_padded_on_the_right_cannot_go_on():
    model, cache = one_stack_model(), nf.Cache()
    model.forward(IDS, hide=np.arange(7) >= np.array([[7], [4]]), cache=cache)
    with pytest.raises(ValueError, match="on the left"):
        model.forward(IDS[:, :1], cache=cache)


def window_everywhere():
    model = small_model(vocab_size=14, num_encoder_layers=1, num_decoder_layers=1)
    nf.swap_layers(model, layers.ScaledDotProductAttention, Window)
    return model


def misaligned():
    window = Window()
    window.is_aligned = False
    return window


@pytest.mark.parametrize(
    ("layer", "inputs", "message"),
    [
        (declared(RunningMean, "features")(), [X], "one position depends"),
        (declared(RunningMean, "features")(), [X[:1]], "one position depends"),
        (declared(layers.SinusoidalPositions, "features")(9, 4), [X], "its place among"),
        (declared(Centre, "positions")(4), [X], "keeps state"),
        (declared(Counting, "features")(), [X], "keeps state"),
        (declared(RunningMean, "positions", "cache")(), [X], "one token at a time"),
        (declared(RunningMean, "positions", "padding")(), [X], "a hidden position"),
        (declared(Unmasked, "positions", "padding")(), [X, X, X], "a hidden position"),
        (Sink(), [X, X, X], "a hidden position on the left"),
        (window_everywhere(), [IDS + 1, IDS[:, :4] + 1], "used as cross-attention"),
        (misaligned(), [X, X, X], "one token at a time"),
        (Chain(Tanh(), declared(RunningMean, "features")()), [X], "RunningMean declares"),
        (declared(Chain, "features")(RunningMean()), [X], "Chain declares"),
    ],
)
def test_the_checker_fails_a_false_declaration(layer, inputs, message):
    report = nf.check_gradients(layer, *inputs)
    assert not report.passed and all(row.passed for row in report.rows)
    assert message in report.problems[0]


@pytest.mark.parametrize("rows", [1, 2])
def test_it_sees_examples_that_are_mixed_in_training_alone(rows):
    class Centred(nf.Layer):
        mixes = "positions"

        def forward(self, x):
            return x - x.mean(axis=0) / 2 if self.training else x

        backward = forward

    assert "one example depends" in nf.check_gradients(Centred().eval(), X[:rows]).problems[0]


@pytest.mark.parametrize(
    ("layer", "inputs"),
    [
        (declared(Tanh, "features")(), [X]),
        (declared(Tanh, "positions", "padding", "cache")(), [X]),
        (declared(Noisy, "features")(0.5, rng=0), [X]),
        (declared(RunningMean, "positions")(), [X]),
        (declared(Centre, "examples")(4), [X]),
        (Window(0.3, rng=0), [X, X, X]),
        (layers.PreNorm(Centre(4), 4), [X]),
    ],
)
def test_it_passes_a_true_one(layer, inputs):
    nf.assert_gradients(layer, *inputs)


def test_an_input_with_a_number_for_each_token_is_not_taken_for_mixing():
    class Scale(nf.Layer):
        mixes = "positions"

        def forward(self, x, beta):
            self.remember(x, beta)
            return x * beta[..., None]

        def backward(self, d_y):
            x, beta = self.recall()
            return d_y * beta[..., None], (d_y * x).sum(axis=-1)

    rng = np.random.default_rng(0)
    assert nf.check_gradients(Scale(), rng.normal(size=(2, 5, 3)), rng.random((2, 5))).passed
