import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import numformer as nf
from tests.builders import loss_and_gradients, ragged_batch, small_config, small_model


@pytest.mark.parametrize("t", range(5))
def test_a_later_token_cannot_change_earlier_logits(t):
    model, source = small_model(), np.array([[3, 4, 5]])
    decoder_input = np.array([[1, 6, 7, 8, 9, 10]])
    before = model.forward(source, decoder_input)
    decoder_input[0, t + 1] = 11
    after = model.forward(source, decoder_input)
    assert np.array_equal(before[:, : t + 1], after[:, : t + 1])
    assert not np.allclose(before[:, t + 1], after[:, t + 1])


def test_more_padding_changes_neither_loss_nor_gradients():
    model, batch = small_model(), ragged_batch()
    loss, gradients = loss_and_gradients(model, *batch)
    padded = loss_and_gradients(model, *(np.pad(ids, [(0, 0), (0, 3)]) for ids in batch))
    assert padded[0] == pytest.approx(loss, abs=1e-12)
    assert_allclose(padded[1], gradients, atol=1e-12)


def test_a_batch_is_the_token_weighted_mean_of_its_sentences():
    model, batch = small_model(), ragged_batch()
    alone = [loss_and_gradients(model, *(ids[[row]] for ids in batch)) for row in range(5)]
    tokens = np.count_nonzero(batch[2], axis=1)
    for together, parts in zip(
        loss_and_gradients(model, *batch), zip(*alone, strict=True), strict=True
    ):
        assert_allclose(together, np.average(parts, axis=0, weights=tokens), atol=1e-12)


def test_a_source_of_only_padding_is_finite_and_leaves_other_rows_alone():
    model, (source, decoder_input, target) = small_model(), ragged_batch()
    before = model.forward(source, decoder_input)
    source[0] = 0
    after = model.forward(source, decoder_input)
    assert np.isfinite(after).all() and np.array_equal(before[1:], after[1:])
    assert np.isfinite(loss_and_gradients(model, source, decoder_input, target)[1]).all()


def test_an_odd_width_works_and_stays_float32():
    model = nf.Transformer(small_config(d_model=15, num_heads=5, dropout=0.1), rng=0)
    batch = ragged_batch()
    assert model.forward(*batch[:2]).dtype == np.float32
    loss, gradients = loss_and_gradients(model, *batch)
    assert np.isfinite(loss) and gradients.dtype == np.float32 and gradients.any()


@pytest.mark.parametrize(
    "change, message",
    [
        ({"num_heads": 5}, "num_heads=5.*d_model=12"),
        ({"dropout": 1.5}, "1.5"),
        ({"norm": "middle"}, "middle"),
        ({"positions": "rotary"}, "rotary"),
        ({"d_ff": 0}, "d_ff"),
    ],
)
def test_a_bad_config_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        small_config(**change)


@pytest.mark.parametrize(
    "source, message",
    [([[-3]], "-3"), ([[99]], "99"), ([[2.5]], "2.5"), ([[3] * 41], "41.*40"), ([3], "batch")],
)
def test_bad_ids_are_named(source, message):
    with pytest.raises(ValueError, match=message):
        small_model().forward(source, [[1]])


def test_every_layers_attention_can_be_read():
    model = small_model(num_decoder_layers=3)
    model.forward(*ragged_batch()[:2])
    found = model.attention_weights()
    assert {kind: [w.shape for w in weights] for kind, weights in found.items()} == {
        "encoder": [(5, 3, 7, 7)] * 2,
        "decoder": [(5, 3, 6, 6)] * 3,
        "cross": [(5, 3, 6, 7)] * 3,
    }
    assert_allclose(found["cross"][1].sum(-1), 1)


def test_the_config_counts_the_parameters_of_the_model():
    choices = itertools.product(["pre", "post"], ["learned", "sinusoidal"], [True, False])
    for norm, positions, tied in choices:
        model = small_model(norm=norm, positions=positions, tie_embeddings=tied)
        assert model.config.num_parameters == sum(p.value.size for p in model.parameters())
