"""Wrong or unfinished code never passes, and labels and masks need no waiver."""

import re

import numpy as np
import pytest

import numformer as nf
from numformer.cli import main
from numformer.gradcheck import verdict
from numformer.support.errors import InputError

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 3, 5))
W, B = rng.normal(size=(5, 4)), rng.normal(size=4)
function, gradients = nf.check_function, nf.check_gradients


def what_to_type(report):
    return eval(f"dict({re.search(r'(?m)^  ((pairing|backward_gets)=.*)', str(report))[1]})")


class Dense:
    def __init__(self):
        self.W, self.b = W.copy(), B.copy()

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, g):
        self.dW, self.db = self.x.T @ g, g.sum(0)
        return g @ self.W.T


class NoBiasGradient(Dense):
    def backward(self, g):
        self.dW = self.x.T @ g
        return g @ self.W.T


class WholeBias(NoBiasGradient):
    def __init__(self):
        self.W, self.b = W.copy(), 0


class BiasNeverStepped(Dense):
    def backward(self, g, lr):
        d_x = g @ self.W.T
        self.W -= lr * self.x.T @ g
        return d_x


class ReturnsNothing(Dense):
    def backward(self, g):
        super().backward(g)


class Adam(Dense):
    m = v = 0
    lr = 0.01

    def backward(self, g):
        d_x, d_w, self.db = g @ self.W.T, self.x.T @ g, g.sum(0)
        self.m, self.v = 0.9 * self.m + 0.1 * d_w, 0.999 * self.v + 0.001 * d_w**2
        self.W -= self.lr * self.m / (np.sqrt(self.v) + 1e-8)
        return d_x


class StepsUphill(Dense):
    def backward(self, g):
        d_x = super().backward(g)
        self.W, self.b = self.W - 0.1 * self.dW, self.b + 0.1 * self.db
        return d_x


class LosesItsList(Dense):
    def __init__(self):
        super().__init__()
        self.dW, self.db = 0 * W, 0 * B
        self.params, self.grads = [self.W, self.b], [self.dW, self.db]


class ClearsOnlyOne(Dense):
    db = 0

    def backward(self, g):
        self.dW, self.db = self.x.T @ g, self.db + g.sum(0)
        return g @ self.W.T


class ZeroGradMissesOne(Dense):
    dW = db = 0

    def zero_grad(self):
        self.dW = 0

    def backward(self, g):
        self.dW, self.db = self.dW + self.x.T @ g, self.db + g.sum(0)
        return g @ self.W.T


class LosesItsPairs(Dense):
    def __init__(self):
        super().__init__()
        self.dW = 0 * W
        self.pairs = [(self.W, self.dW)]


class Renormalised:
    def __init__(self):
        self.centres = W.copy()

    def forward(self, x):
        self.centres = self.centres.clip(-9, 9)
        return x @ self.centres

    def backward(self, g):
        return g @ self.centres.T


class IgnoresItsBias(Dense):
    def forward(self, x):
        self.x = x
        return x @ self.W


class SlopeStaysNone:
    def __init__(self):
        self.alpha, self.dalpha = 0.25, None

    def forward(self, x):
        self.x = x
        return np.where(x > 0, x, self.alpha * x)

    def backward(self, g):
        return g * np.where(self.x > 0, 1, self.alpha)


class DropsEverything:
    def forward(self, x):
        self.keep = np.random.rand(*x.shape) > 5
        return x * self.keep

    def backward(self, g):
        return 7 * g * self.keep


def affine(x, w, b):
    return x @ w + b, (x, w)


def divergence(mu, logvar):
    return np.sum(mu**2 + np.exp(logvar) - logvar), 2 * mu


INCOMPLETE = {
    kind.__name__: lambda kind=kind, **told: gradients(kind(), X, **told)
    for kind in (
        *(NoBiasGradient, WholeBias, BiasNeverStepped, ReturnsNothing, Adam, StepsUphill),
        *(ZeroGradMissesOne, LosesItsPairs, Renormalised),
        *(LosesItsList, ClearsOnlyOne, IgnoresItsBias, SlopeStaysNone),
    )
} | {
    "a stub": lambda **told: function(affine, lambda d, c: (d @ W.T, None, None), X, W, B, **told),
    "the last is forgotten": lambda **told: function(
        affine, lambda d, c: (d @ c[1].T, c[0].T @ d), X, W, B, **told
    ),
    "another order": lambda **told: function(
        affine, lambda d, c: (c[0].T @ d, d.sum(0), d @ c[1].T), X, W, B, **told
    ),
    "a second input that is no label": lambda **told: function(divergence, X, Y, **told),
    "a slope of the output, under a name that does not say so": lambda **told: function(
        np.tanh, lambda a: 1 - a**2, X, **told
    ),
    "a second output": lambda **told: function(lambda x: (2 * x, x**2), lambda d: 2 * d, X, **told),
    "gradients in one tuple": lambda **told: function(
        lambda x: (2 * x, x**2), lambda x, d: 2 * d[0] + 2 * x * d[1], X, **told
    ),
}


@pytest.mark.parametrize("name", INCOMPLETE)
def test_what_was_not_compared_is_incomplete_until_the_user_types_what_the_report_says(name):
    report = INCOMPLETE[name]()
    assert report.verdict == "incomplete" and not report, report
    assert str(report).partition("\n")[0].endswith("INCOMPLETE")
    assert "#2e8b57" not in report._repr_html_()
    assert INCOMPLETE[name](**what_to_type(report)).passed


def test_with_nothing_compared_there_is_no_pass_and_no_waiver():
    report = gradients(DropsEverything(), X)
    assert report.verdict == "incomplete" and "pairing" not in str(report)
    assert gradients(DropsEverything(), X, pairing={"x": None}).verdict == "incomplete"


def test_a_step_that_takes_the_mean_is_neither_passed_nor_repaired():
    class Mean(Dense):
        def backward(self, g, lr):
            d_x = g @ self.W.T
            self.W, self.b = self.W - lr * self.x.T @ g / len(g), self.b - lr * g.mean(0)
            return d_x

    report = gradients(Mean(), X)
    assert report.verdict == "incomplete" and "divided by 3" in report.gaps[0]


def test_gradients_of_globals_are_expected_once_they_are_returned():
    def loss(x):
        y = x @ W + B
        return (y**2).sum() / 2, y.sum(0), x.T @ y, y

    assert what_to_type(function(loss, X)) == {"pairing": {"W": "result[2]", "B": "result[1]"}}


def test_incomplete_raises_and_exits_with_1(tmp_path, capsys):
    with pytest.raises(AssertionError, match="No gradient was found for `b`"):
        nf.assert_gradients(NoBiasGradient(), X)
    path = tmp_path / "stub.py"
    path.write_text("def cases():\n    yield lambda x: x * x, lambda x: None, 1.5\n")
    assert main(["gradcheck", str(path)]) == 1
    assert "INCOMPLETE" in capsys.readouterr().out


def test_a_parameter_without_effect_is_incomplete_and_can_be_waived():
    class Spare(nf.Linear):
        pass

    layer = Spare(5, 4, rng=0)
    layer.spare = nf.Parameter(np.ones(2))
    report = gradients(layer, X)
    assert report.verdict == "incomplete"
    assert gradients(layer, X, **what_to_type(report)).unchecked == ("spare",)


def squared(sign):
    return lambda y_pred, y_true: (((y_pred - y_true) ** 2).sum(), sign * 2 * (y_pred - y_true))


WITH_DATA = {
    "a target": lambda s: function(squared(s), X, Y),
    "the target first": lambda s: function(lambda y, y_hat: squared(s)(y_hat, y), X, Y),
    "y and t": lambda s: function(lambda y, t: squared(s)(y, t), X, Y),
    "anything beside a prediction": lambda s: function(lambda pred, z: squared(s)(pred, z), X, Y),
    "examples": lambda s: function(lambda x, w: (((x @ w) ** 2).sum(), s * 2 * x.T @ x @ w), X, W),
    "single numbers": lambda s: function(
        lambda m, c, xs, ys: (m * xs + c - ys).sum(), lambda xs: (xs.sum(), s * 15), 0.7, 0.2, X, Y
    ),
    "gradients before the cost": lambda s: function(
        lambda b, x: ({"db": s * x.sum()}, (b * x).sum()), 0.7, X
    ),
    "a mask": lambda s: function(
        lambda x, mask: x * mask, lambda d, x, mask: d * (mask if s == 1 else x), X, (Y > 0) / 0.5
    ),
    "zeros and ones": lambda s: function(
        lambda x, m: x * m, lambda d, x, m: s * d * m, X, 1.0 * (Y > 0)
    ),
    "a keyword": lambda s: function(lambda x, c: x * c, lambda d, x, c: s * d * c, X, c=Y),
    "a global": lambda s: function(lambda x: x @ W, lambda d, x: s * d @ W.T, X),
}


@pytest.mark.parametrize("name", WITH_DATA)
def test_data_needs_no_waiver_and_never_takes_a_wrong_gradient(name):
    assert WITH_DATA[name](1).passed
    assert WITH_DATA[name](-1).verdict == "failed"


class StaleMask:
    mask = None

    def forward(self, x):
        if self.mask is None:
            self.mask = x > 0
        return np.maximum(x, 0)

    def backward(self, g):
        return g * self.mask


class DirtyBuffer:
    def __init__(self):
        self.buffer = 0 * X

    def forward(self, x):
        self.x = x
        return np.maximum(x, 0)

    def backward(self, g):
        self.buffer[self.x > 0] = g[self.x > 0]
        return self.buffer


class MutableDefault:
    def forward(self, x, kept={}):  # noqa: B006
        self.x = kept.setdefault("x", x)
        return np.sin(x)

    def backward(self, g):
        return g * np.cos(self.x)


class FirstBatchSize:
    n = None

    def forward(self, x):
        self.n, self.shape = self.n or len(x), x.shape
        return x.mean(0)

    def backward(self, g):
        return np.broadcast_to(g / self.n, self.shape)


class SmallWeights:
    def __init__(self):
        self.W = 1e-4 * W

    def forward(self, x):
        self.x, self.y = x, np.tanh(x @ self.W)
        return self.y

    def backward(self, g):
        self.dW = self.x.T @ g
        return g @ self.W.T


class Tempered:
    def __init__(self):
        self.temperature = 1.0

    def forward(self, x):
        return x / self.temperature

    def backward(self, g):
        return g


class Table:
    def __init__(self):
        self.table = W.copy()

    def forward(self, ids):
        self.ids = ids
        return self.table[ids]

    def backward(self, g):
        self.grad = 0 * self.table
        self.grad[self.ids] += g


def clipped(x):
    return np.clip(x, 0, 6)


def ignoring(logits, labels, ignore_index=-100):
    chosen = np.eye(5)[labels.clip(0)]
    return (logits * chosen)[labels != ignore_index].sum(), chosen


HIDDEN_BY_ONE_CALL = {
    "a stale mask": (lambda: gradients(StaleMask(), X), "the second"),
    "a buffer": (lambda: gradients(DirtyBuffer(), X), "the second"),
    "a default": (lambda: gradients(MutableDefault(), X), "the second"),
    "a batch size": (lambda: gradients(FirstBatchSize(), X), "the second"),
    "small weights": (lambda: gradients(SmallWeights(), X), "`W` scaled"),
    "a setting of 1": (lambda: gradients(Tempered(), X), "`temperature` = 0.3"),
    "a default of 0": (
        lambda: function(lambda w, reg=0.0: (w.sum() + reg * (w**2).sum(), 1 + reg * w), W),
        "`reg` = 0.3",
    ),
    "a rate of a half": (
        lambda: function(lambda x, p=0.5: x / (1 - p), lambda d, x, p=0.5: d / p, X),
        "`p` = 0.3",
    ),
    "a gain of 1": (
        lambda: function(lambda x, g: x * g, lambda d, x, g: (d, d * x), X, 0 * X + 1),
        "other input values",
    ),
    "a clipped upstream": (lambda: function(np.copy, lambda d, x: d.clip(-9, 9), X), "larger"),
    "ids": (lambda: gradients(Table(), np.array([0, 3, 1])), "an id that is repeated"),
    "a full mask": (
        lambda: function(lambda x, mask: x * mask, lambda d, x, mask: d, X, 0 * X + 1),
        "hides something",
    ),
    "a bound": (lambda: function(clipped, lambda x: 1.0 * (x > 0), X), "never reach"),
    "an ignored id": (lambda: function(ignoring, X, np.array([1, 4, 1])), "never reach"),
}


@pytest.mark.parametrize("name", HIDDEN_BY_ONE_CALL)
def test_what_one_call_hides_is_found_by_another(name):
    check, note = HIDDEN_BY_ONE_CALL[name]
    report = check()
    assert report.verdict == "failed" and note in report.notes[0], report


def test_a_branch_that_is_never_reached_is_named_though_it_is_right():
    report = function(clipped, lambda x: 1.0 * (x > 0) * (x < 6), X)
    assert report.passed and report.unreached == ("np.clip(x, 0, 6)",)
    assert "return np.clip(x, 0, 6)" in report.notes[0]
    assert function(lambda x: np.exp(np.clip(x, -50, 50)), np.exp, X).notes == ()


def test_a_setting_that_backward_keeps_in_another_form_is_left_alone():
    class Inverse(Tempered):
        def backward(self, g):
            return g * self.inverse

    layer = Inverse()
    layer.inverse = 1 / layer.temperature
    assert gradients(layer, X).passed


def test_a_record_of_calls_is_cleared_as_a_loop_would_clear_it():
    class Recording:
        def __init__(self):
            self.seen = []

        def forward(self, x):
            self.seen.append(x)
            return np.sin(x)

        def backward(self, g):
            return g * np.cos(self.seen[0])

    assert not gradients(Recording(), X)
    Recording.zero_grad = lambda self: self.seen.clear()
    assert gradients(Recording(), X).passed


def test_float32_weights_that_the_first_call_makes():
    class Lazy(Dense):
        def __init__(self):
            self.W = self.b = None

        def forward(self, x):
            if self.W is None:
                self.W, self.b = W.astype(np.float32), B.astype(np.float32)
            return super().forward(x)

    assert gradients(Lazy(), X).passed


@pytest.mark.parametrize("slip", [1, 2])
def test_gradients_in_a_dict_whose_keys_are_layers(slip):
    class Net:
        def __init__(self):
            self.W_grads, self.parts = {}, [Dense()]

        def forward(self, x):
            self.x = x
            return x @ self.parts[0].W

        def backward(self, g):
            self.W_grads[self.parts[0]] = slip * self.x.T @ g
            return g @ self.parts[0].W.T

    assert gradients(Net(), X).verdict == ("passed" if slip == 1 else "failed")


def test_classes_and_defaults_are_left_as_they_were():
    class Base:
        calls = 0

    class Counting(Base, MutableDefault):
        def forward(self, x):
            type(self).calls += 1
            return super().forward(x)

    gradients(Counting(), X)
    assert "calls" not in vars(Counting) and MutableDefault.forward.__defaults__ == ({},)


def test_an_output_and_a_cache_can_be_named():
    class Stateful:
        def __init__(self):
            self.state = Dense.__new__(Dense)

        def forward(self, x):
            self.state.h, self.cache = np.sin(x), (x, "anything")

        def backward(self, g, cache):
            return g * np.cos(cache[0])

    assert 'output="self.state.h"' in str(gradients(Stateful(), X))
    told = {"output": "self.state.h", "backward_gets": ("d_output", "self.cache")}
    assert gradients(Stateful(), X, **told).passed
    with pytest.raises(InputError, match="no `self.state.c`"):
        gradients(Stateful(), X, output="self.state.c")


@pytest.mark.parametrize("name", ["aux_loss", "extra_loss"])
def test_a_term_that_only_backward_has_is_never_edited_away(name):
    class Router:
        def forward(self, x):
            self.x = x
            setattr(self, name, 0.1 * float((x**2).sum()))
            return np.sin(x)

        def backward(self, g):
            d_x, d_aux = g * np.cos(self.x), 0.2 * self.x
            return d_x + d_aux

    report = gradients(Router(), X)
    assert report.passed == (name == "extra_loss") and not report.repairs
    assert report.passed or "`self.extra_loss`" in report.diagnoses[0].text


def test_inputs_that_do_not_fit_and_a_backward_that_is_unwritten_are_no_failure():
    def unwritten(d, cache):
        raise NotImplementedError

    assert gradients(Dense(), X.T).verdict == "incomplete"
    assert function(affine, unwritten, X, W, B).verdict == "incomplete"
    assert function(affine, lambda d, cache: d @ cache[1], X, W, B).verdict == "failed"


def test_an_exception_of_the_checkers_is_not_blamed_on_the_user(monkeypatch):
    monkeypatch.setattr(verdict, "blind_spots", None)
    report = gradients(Dense(), X)
    assert report.verdict == "incomplete" and "No line of yours" in report.problems[0]
