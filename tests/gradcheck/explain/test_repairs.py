"""A repair holds at other sizes and settings, and leaves right code alone."""

import numpy as np

from numformer import check_function

X = np.random.default_rng(0).normal(size=(7, 4))


def edits(report):
    return [repair.partition("->  ")[2] for repair in report.repairs]


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def test_a_size_is_written_as_a_size():
    def mean_square(x):
        return (x**2).sum(1).mean(), 2 * x

    (edit,) = edits(check_function(mean_square, X))
    assert "/ len(x)" in edit


def test_a_round_factor_is_written_as_a_number():
    def square(x):
        d_x = x
        return (x**2).sum(), d_x

    assert edits(check_function(square, X)) == ["d_x = x * 2"]


def test_a_factor_that_is_a_setting_by_chance_is_not_written_as_a_number():
    def backward(d, x, size=2):
        return d * np.cos(x)

    report = check_function(lambda x, size=2: np.sin(x) / size, backward, X)
    assert not report and edits(report) == []


def test_a_right_helper_is_left_alone():
    def logistic(margin):
        return np.logaddexp(0, -margin).sum(), -sigmoid(margin)

    (edit,) = edits(check_function(logistic, X))
    assert edit.endswith("-sigmoid(-margin))")


def test_a_setting_that_happens_to_be_1_is_no_repair():
    def total(x, temperature=1.0):
        n, scale = len(x), 1 / temperature
        return np.sin(x).sum() * scale, np.cos(x) * scale / n

    assert not any("/ temperature" in edit for edit in edits(check_function(total, X)))


def test_a_sign_that_one_weight_happens_to_have_is_no_repair():
    def cost(theta):
        return (theta[1:] ** 2).sum() / 2, 1.0 * theta

    assert edits(check_function(cost, np.array([-0.4, 0.7, 1.1]))) == []
