"""Habits of first programs: whole numbers, lists, prints, globals and a loss inside backward."""

from dataclasses import dataclass

import numpy as np
import pytest

import numformer as nf
from numformer.gradcheck.cases import check_file
from numformer.support.errors import InputError

rng = np.random.default_rng(0)
X, W, Y = rng.normal(size=(4, 3)), rng.normal(size=(3, 5)), rng.normal(size=(4, 2))
WHOLE = rng.integers(-3, 4, size=(4, 3))


class Dense:
    def __init__(self, weight=W, slips=(1, 1, 1)):
        self.W, self.b, self.slips = weight, 0, slips

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, d):
        self.dW, self.db = self.slips[1] * self.x.T @ d, self.slips[2] * d.sum()
        return self.slips[0] * d @ self.W.T


class Net:
    """It starts from a squared error, and takes a step."""

    lr = 0.1

    def __init__(self, slip=1):
        self.W1, self.W2, self.slip = W.copy(), np.linspace(-1, 1, 10).reshape(5, 2), slip

    def forward(self, x):
        self.x, self.h = x, np.tanh(x @ self.W1)
        self.out = self.h @ self.W2
        return self.out

    def backward(self, y):
        self.step(self.out - y)

    def step(self, d):
        self.W1 -= self.lr * self.slip * self.x.T @ (d @ self.W2.T * (1 - self.h**2))
        self.W2 -= self.lr * self.h.T @ d


class EarlyNet(Net):
    def backward(self, d):
        self.W2 -= self.lr * self.h.T @ d
        self.W1 -= self.lr * self.x.T @ (d @ self.W2.T * (1 - self.h**2))


@dataclass
class Weights:
    W: np.ndarray


def timed(function):
    def wrapper(*arguments, **options):
        return function(*arguments, **options)

    return wrapper


def regression(w, b, x, y, slip):
    error = x @ w + b - y
    return (error**2).sum() / 2, x.T @ error, slip * error.sum()


def keep_in_a_global(x):
    global kept_x
    kept_x = x
    return x @ W


def store_in_a_global(d, slip):
    global dW
    dW = slip * kept_x.T @ d
    return d @ W.T


function, gradients = nf.check_function, nf.check_gradients
CASES = {
    "whole weights": lambda s: gradients(Dense(WHOLE.T, (1, s, 1)), X),
    "a bias of 0": lambda s: gradients(Dense(slips=(1, 1, s)), X),
    "a bias of 0 as argument": lambda s: function(regression, W[:, 0], 0, X, Y[:, 0], slip=s),
    "lists": lambda s: function(
        lambda x: sum(a * a for a in x), lambda x: [s * 2 * a for a in x], [1.0, 2.5, -3.0]
    ),
    "a dataclass of gradients": lambda s: function(
        lambda x, p: x @ p.W, lambda d, x, p: (d @ p.W.T, Weights(s * x.T @ d)), X, Weights(W)
    ),
    "a decorator without wraps": lambda s: function(
        timed(lambda x, w: (x @ w, (x, w))),
        timed(lambda d, cache: (d @ cache[1].T, s * cache[0].T @ d)),
        X,
        W,
    ),
    "globals that the passes make": lambda s: function(
        keep_in_a_global, store_in_a_global, X, slip=s
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_passes_when_right_and_fails_when_wrong(name):
    assert CASES[name](1).passed
    assert sum(row.verdict == "wrong" for row in CASES[name](2).rows) == 1
    assert not {"kept_x", "dW"} & globals().keys()


def test_whole_numbers_that_get_a_gradient_are_to_be_converted():
    assert "`x.astype(float)`" in gradients(Dense(), WHOLE).gaps[0]
    report = function(
        lambda ids, w: w[ids], lambda d, ids, w: (None, np.eye(3)[ids].T @ d), [2, 0], W
    )
    assert report.passed and [row.name for row in report.rows] == ["w"]


def test_a_weight_that_is_read_after_its_update_fails_though_nothing_is_returned():
    assert [diagnosis.kind for diagnosis in gradients(EarlyNet(), X).diagnoses] == ["updated early"]


@pytest.mark.parametrize("slip", [1, 2])
def test_a_loss_inside_backward_is_told_what_to_pass_and_that_works(slip):
    net = Net(slip)
    report = gradients(net, X)
    assert "nf.check_function(loss_and_gradients, x)" in report.gaps[0]
    assert not (report.passed or report.diagnoses or report.findings)

    def loss_and_gradients(x):
        return ((net.forward(x) - Y) ** 2).sum() / 2, net.backward(Y)

    assert function(loss_and_gradients, X).passed == (slip == 1)


def test_a_y_that_is_an_output_or_an_input_is_no_label():
    assert function(np.tanh, lambda y: 1 - y, X).rows
    assert function(lambda x, y: x * y, lambda x, y: (y, -x), X, X + 1).rows


def test_each_print_is_heard_once(capsys):
    def wrong(x):
        print("in backward")
        return -np.cos(x)

    assert not function(np.sin, wrong, X)
    for _ in range(2):
        print("afterwards")
    assert capsys.readouterr().out == "in backward\nafterwards\nafterwards\n"


def test_a_forgotten_return_is_not_blamed_on_whole_numbers():
    assert "Return it from backward" in function(np.sin, lambda d, x: None, X).gaps[0]


def test_a_pairing_must_be_a_dict():
    with pytest.raises(InputError, match="must be a dict"):
        gradients(Dense(), X, pairing=[("W", "dW")])


def test_a_last_dict_in_a_file_is_an_input_if_forward_needs_it(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "def cases():\n"
        "    yield lambda p: (p['w'] @ p['w'], {'w': 2 * p['w']}), {'w': np.arange(3.0)}\n"
        "    yield lambda w, k: (k * w @ w, 2 * k * w), np.arange(3.0), {'k': 3}\n"
    )
    assert [report.passed for report in check_file(tmp_path / "mine.py")] == [True, True]
