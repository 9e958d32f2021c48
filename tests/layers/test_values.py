"""What forward passes compute. A wrong forward with a matching backward passes gradient checks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import numformer as nf
from numformer import layers
from numformer.layers import sums


def test_layer_norm_divides_by_n_and_has_eps_inside_the_root():
    x = np.array([1.0, 2.0, 3.0])
    assert_allclose(nf.LayerNorm(3).forward(x), [-1.2247, 0, 1.2247], atol=1e-4)
    assert_allclose(nf.LayerNorm(3, eps=1 / 3).forward(x), [-1, 0, 1], atol=1e-12)


def test_softmax_of_huge_and_hidden_scores():
    scores = np.array([[1e4, 1e4, -1e4], [5.0, 1e30, 5.0], [1.0, 2.0, 3.0]], np.float32)
    hide = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 1]], bool)
    softmax = layers.Softmax()
    assert softmax.forward(scores, hide=hide).tolist() == [[0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0, 0]]
    assert softmax.backward(np.eye(3))[2].tolist() == [0, 0, 0]


def test_cross_entropy_of_huge_logits_no_padding_and_no_target():
    logits, criterion = (
        np.array([[[0, 1e4, -1e4], [0, 1e4, 0]]], np.float32),
        nf.CrossEntropy(ignore_id=0),
    )
    assert criterion.forward(logits, np.array([[1, 2]])) == 5000
    assert criterion.forward(logits, np.array([[0, 2]])) == 10000
    assert criterion.forward(logits, np.array([[0, 0]])) == 0
    assert not criterion.backward().any()


def test_label_smoothing_spreads_over_all_classes():
    probabilities = np.array([[0.1, 0.2, 0.3, 0.4]])
    loss = nf.CrossEntropy(0.2).forward(np.log(probabilities), np.array([2]))
    assert loss == pytest.approx(-np.log(probabilities[0]) @ [0.05, 0.05, 0.85, 0.05])


def test_dropout_drops_at_its_rate_keeps_the_mean_and_stops_in_eval():
    dropout, x = layers.Dropout(0.3, rng=0), np.ones((401, 499), np.float32)
    y = dropout.forward(x)
    assert (y == 0).mean() == pytest.approx(0.3, abs=0.005)
    assert y.mean() == pytest.approx(1, abs=0.01)
    assert np.array_equal(dropout.eval().forward(x), x)


def test_sinusoidal_table_with_an_odd_width():
    slow = 2 / 10000 ** (2 / 3)
    assert_allclose(layers.sinusoidal_table(3, 3)[2], [np.sin(2), np.cos(2), np.sin(slow)])


def test_true_means_hidden_in_both_masks():
    assert layers.look_ahead_mask(2).tolist() == [[False, True], [False, False]]
    assert layers.padding_mask(np.array([[7, 0]])).tolist() == [[[[False, True]]]]


@pytest.mark.parametrize(
    "hide, message",
    [
        (np.zeros((3, 3)), "boolean"),
        (np.zeros((2, 3, 3), bool), "3-D"),
        (np.zeros((3, 4), bool), "does not fit"),
    ],
)
def test_unsafe_masks_are_refused(hide, message):
    x = np.ones((2, 3, 4))
    with pytest.raises(ValueError, match=message):
        nf.MultiHeadAttention(4, 2).forward(x, x, x, hide=hide)


@settings(deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 4), max_size=3), st.integers(1, 80))
def test_fast_sums_equal_the_plain_ones(leading, width):
    a = np.random.default_rng(0).standard_normal((*leading, width))
    for fast, plain in [
        (sums.row_sum(a), a.sum(-1, keepdims=True)),
        (sums.row_mean(a), a.mean(-1, keepdims=True)),
        (sums.row_max(a), a.max(-1, keepdims=True)),
        (sums.column_sum(a), a.reshape(-1, width).sum(0)),
    ]:
        assert fast.shape == plain.shape
        assert_allclose(fast, plain, atol=1e-12)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(), (0,), (9,), (3, 40)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.uint64])
def test_add_at_equals_numpys_for_any_layout_and_type_of_id(order, shape, dtype):
    rng = np.random.default_rng(0)
    ids, rows = rng.integers(90, 100, shape, dtype), rng.normal(size=(*shape, 7))
    ours, numpys = np.ones((100, 7), order=order), np.ones((100, 7))
    sums.add_at(ours, ids, rows)
    np.add.at(numpys, ids, rows)
    assert np.array_equal(ours, numpys)


@pytest.mark.parametrize("ignore_id, rows", [(None, [0, 1, 2]), (2, [0, 1]), (-100, [0, 1])])
def test_cross_entropy_counts_every_target_but_the_ignored_id(ignore_id, rows):
    logits = np.log([[1.0, 1, 2], [3, 4, 1], [1, 1, 6]])
    targets, criterion = np.array([0, 1, ignore_id or 2]), nf.CrossEntropy(ignore_id=ignore_id)
    assert criterion.forward(logits, targets) == pytest.approx(np.log([4, 2, 4 / 3])[rows].mean())
    nf.assert_gradients(nf.CrossEntropy(0.1, ignore_id=ignore_id), logits, targets)


@pytest.mark.filterwarnings("error")
def test_cross_entropy_of_minus_infinity_in_a_real_row_and_in_padding():
    logits = np.array([[[-np.inf, 0, 0], [-np.inf, 0, 0], [-np.inf] * 3]])
    criterion = nf.CrossEntropy(ignore_id=0)
    assert criterion.forward(logits, np.array([[1, 0, 0]])) == pytest.approx(np.log(2))
    assert criterion.backward().tolist() == [[[0, -0.5, 0.5], [0, 0, 0], [0, 0, 0]]]
