"""What the user gets back, and what the user keeps."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

import numformer as nf
from numformer import layers
from numformer.exercises.catalogue import CATALOGUE
from numformer.gradcheck import assert_gradients, check_function, check_gradients
from numformer.support.errors import InputError
from tests.gradcheck import student_layers as s
from tests.gradcheck.measure.test_right_layers import DRAWS, MODULE_RNG, noise

X = np.random.default_rng(0).standard_normal((2, 3, 6))
X.flags.writeable = False


def test_the_layer_and_its_arrays_are_left_as_they_were():
    layer = s.Chain(layers.FeedForward(6, 4, dropout=0.5, rng=0), s.BatchNorm(6)).eval()
    layer.parameters()[0].grad += 3
    x = X[0].astype(np.float32)
    before = pickle.dumps((layer, x))
    assert check_gradients(layer, x).passed
    assert pickle.dumps((layer, x)) == before


def test_a_layer_that_writes_into_its_input_does_not_reach_the_users_array():
    layer, (x,), _ = CATALOGUE["positions-2"].build()
    before = x.copy()
    assert check_gradients(layer, x).problems == ("forward changed its input `x` in place.",)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize("name", DRAWS)
def test_random_state_is_left_as_it_was(name):
    def state():
        own = layer.source if layer.source is not np.random else None
        return pickle.dumps((np.random.get_state(), random.getstate(), MODULE_RNG, own))

    layer, default_rng = noise(name, mistake=True), np.random.default_rng
    before = state()
    check_gradients(layer, X).plot_steps()
    assert state() == before
    assert np.random.default_rng is default_rng


def test_the_text_has_a_row_for_each_gradient_and_the_worst_element():
    report = CATALOGUE["linear-4"].check()
    assert [(row.name, row.shape, row.verdict) for row in report.rows] == [
        ("x", (4, 3, 5), "ok"),
        ("weight", (5, 5), "wrong"),
        ("bias", (5,), "ok"),
    ]
    row = report.rows[1]
    hand, numeric = row.hand_written[row.worst], row.numeric[row.worst]
    assert hand == pytest.approx(numeric / 4)
    assert f"{list(row.worst)} is {hand:.4g}, should be {numeric:.4g}" in str(report)
    assert (
        "0.25 times what it should be, which is 1 / the size of axis 0 of `x`"
        in report.diagnoses[0].text
    )
    assert not report
    assert repr(report) == str(report) == str(CATALOGUE["linear-4"].check())


def test_the_html_escapes_what_came_from_the_user():
    def backward(me, d):
        raise ValueError("<script>")

    html = check_gradients(s.Wired(lambda me, x: x, backward), X)._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert CATALOGUE["linear-4"].check()._repr_html_().count("<tr") == 4


@pytest.mark.parametrize(
    ("layer", "inputs", "note"),
    [
        (layers.ReLU(), [X[:1]], "axis of size 1"),
        (layers.ReLU(), [X[:, :2]], "axes of equal size"),
        (s.relu(), [np.abs(X)], "never reach a branch"),
        (layers.Softmax(), [X], "masking is untried"),
        (layers.Dropout(0.0), [X], "No random numbers"),
        (layers.Embedding(6, 4, rng=0), [np.arange(6).reshape(2, 3)], "No id is repeated"),
        (layers.CrossEntropy(), [X, np.ones((2, 3), int)], "no padding"),
        (layers.MultiHeadAttention(6, 1, rng=0), [X, X, X], "one head"),
        (s.Dense(6, 4, np.random.default_rng(0), inside=np.float32), [X], "float32"),
    ],
)
def test_inputs_that_could_hide_a_mistake_get_a_note(layer, inputs, note):
    report = check_gradients(layer, *inputs)
    assert report.passed
    assert note in " ".join(report.notes)


def test_good_inputs_get_no_note():
    assert check_gradients(layers.Linear(6, 4, rng=0), X).notes == ()


def test_inputs_may_be_given_by_keyword():
    report = check_gradients(layers.MultiHeadAttention(6, 2, rng=0), X, value=X, key=X)
    assert report.passed
    assert [row.name for row in report.rows[:3]] == ["query", "key", "value"]


def test_whole_numbers_as_data_are_pointed_out():
    for layer in (s.Elementwise(np.sin, np.cos), s.Elementwise(np.square, np.abs)):
        report = check_gradients(layer, np.arange(3))
        assert report.verdict == "incomplete" and "astype(float)" in str(report)


@pytest.mark.parametrize("not_a_layer", [nf.Linear, np.sin])
def test_what_is_not_a_layer_is_refused(not_a_layer):
    with pytest.raises(InputError, match="instance of a Layer"):
        check_gradients(not_a_layer, X)


def test_the_assert_helper_raises_the_report():
    assert_gradients(s.relu(), X)
    with pytest.raises(AssertionError, match="wrong sign"):
        assert_gradients(s.relu(slope=-1), X)


def product(a, b):
    return a @ b


@pytest.mark.parametrize(
    ("function", "gradient", "inputs"),
    [
        (np.sin, np.cos, [X]),
        (lambda x: float((x**2).sum()), lambda x: 2 * x, [X]),
        (lambda x: x**3, lambda x: 3 * x**2, [2.0]),
        (product, lambda a, b, d: (d @ b.T, a.T @ d), [X[0], X[1].T]),
        (product, lambda d, a, b: (d @ b.T, a.T @ d), [X[0], X[1].T]),
    ],
)
def test_a_plain_function_is_checked(function, gradient, inputs):
    assert check_function(function, gradient, *inputs).passed


def test_a_plain_function_is_diagnosed_under_its_own_names():
    report = check_function(product, lambda a, b, d: (d @ b.T, d.T @ a), X[0], X[1].T)
    assert report.name == "product"
    assert [(row.name, row.passed) for row in report.rows] == [("a", True), ("b", False)]
    assert report.diagnoses[0].kind == "transposed"


def test_both_functions_are_given_the_options():
    assert check_function(lambda x, *, n: x**n, lambda x, *, n: n * x ** (n - 1), X, n=3).passed
    assert not check_function(lambda x, *, n: x**n, lambda x, *, n: n * x, X, n=3).passed


def test_a_function_of_the_wrong_form_is_explained():
    report = check_function(lambda x: x.sum(-1), np.ones_like, X)
    assert "gradient(*inputs, d_out)" in report.problems[0]
    with pytest.raises(InputError, match="two functions"):
        check_function(np.cos(X), np.sin, X)


def test_the_picture_shows_both_gradients_and_their_difference():
    report = CATALOGUE["linear-1"].check()
    figure = report.plot()
    hand, numeric, difference = (axes.images[0].get_array() for axes in figure.axes[:3])
    np.testing.assert_allclose(hand, numeric.T, atol=1e-6)
    np.testing.assert_allclose(difference, hand - numeric)
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="choose from x, weight, bias"):
        report.plot("wieght")


@pytest.mark.parametrize("name", ["linear-5", "cross-entropy-5"])
def test_a_gradient_of_the_wrong_shape_or_with_nan_can_be_drawn(name):
    assert len(CATALOGUE[name].check().plot().axes) == 6


def test_error_against_step_is_a_v_when_right_and_flat_when_wrong():
    right, wrong = (
        check_gradients(s.Elementwise(np.sin, slope), X).plot_steps().axes[0].lines[0].get_ydata()
        for slope in (np.cos, np.sin)
    )
    assert right.min() < 1e-9
    assert min(right[0], right[-1]) > 1e-5
    assert wrong.min() > 0.1


def test_checking_does_not_import_matplotlib():
    code = (
        "import sys, numpy as np; from numformer.gradcheck import check_function;"
        "print(check_function(np.sin, np.sin, 1.0)); sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize("rounding", [-1e-9, 0, 1e-9])
def test_of_two_equally_wrong_elements_the_first_is_named(rounding):
    error = np.array([0, 0.5, 0, -0.5 + rounding])
    report = check_function(np.sum, lambda x: 1 + error, np.arange(4.0))
    assert report.rows[0].worst == (1,)
