"""Code that never heard of numformer is taken as it is written, and nothing in it is passed over.

Each builder takes `slip`, which multiplies one gradient: 1 is right, and 2 is wrong.
"""

import pickle
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import numformer as nf
from numformer.support.errors import InputError

rng = np.random.default_rng(0)
X, W, B = rng.normal(size=(3, 4)), rng.normal(size=(4, 5)), rng.normal(size=5)
Y, H = rng.normal(size=(3, 5)), rng.normal(size=(3, 4))
GLOBAL_W = W.copy()
settings = ModuleType("settings")
settings.W = W.copy()


def thing(forward, backward, **attributes):
    """An instance of a new class with these two methods."""
    instance = type("Thing", (), {"forward": forward, "backward": backward})()
    vars(instance).update(attributes)
    return instance


def affine(x, w, b):
    return x @ w + b, (x, w)


def affine_back(slip):
    return lambda d_out, cache: (d_out @ cache[1].T, slip * cache[0].T @ d_out, d_out.sum(0))


def cell(x, h):
    y = np.tanh(x * h)
    return y, x + h, (x, h, y)


def cell_back(d_y, d_sum, cache, slip):
    x, h, y = cache
    d = d_y * (1 - y**2)
    return d * h + d_sum, d * x + slip * d_sum


def dense(store, **attributes):
    """y = x @ W + b. `store(self, d_W, d_b)` keeps the gradients, in its own way."""

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, d):
        d_x = d @ self.W.T
        store(self, self.x.T @ d, d.sum(0))
        return d_x

    return thing(forward, backward, W=W.copy(), b=np.zeros(5), **attributes)


def kept_as(w_name, b_name, slip=1):
    return dense(lambda me, d_w, d_b: vars(me).update({w_name: slip * d_w, b_name: d_b}))


def in_lists(slip):
    def add(me, d_w, d_b):
        me.grads[0] += slip * d_w
        me.grads[1] += d_b

    layer = dense(add, grads=[np.ones((4, 5)), np.ones(5)])
    layer.params = [layer.W, layer.b]
    return layer


def sgd(slip):
    def update(me, d_w, d_b):
        me.W = me.W - me.lr * slip * d_w
        me.b -= me.lr * d_b

    return dense(update, lr=0.05)


class Dense:
    def __init__(self, slip=1):
        self.W, self.slip = W.copy(), slip

    def forward(self, x):
        self.x = x
        return x @ self.W

    def backward(self, d_out):
        self.dW = self.slip * self.x.T @ d_out
        return d_out @ self.W.T


class Mixed(Dense, nf.Layer):
    pass


class Lazy(Dense):
    def __init__(self, slip):
        self.W, self.slip, self.seen = None, slip, []

    def forward(self, x):
        self.W = np.random.default_rng(0).normal(size=(4, 5)) if self.W is None else self.W
        self.seen.append(x)
        self.x = self.seen[-1]
        return x @ self.W


class Shared(Dense):
    W = W.copy()

    def __init__(self, slip):
        self.slip = slip


class WithRate(Dense):
    def backward(self, d_out, learning_rate):
        d_x = d_out @ self.W.T
        self.W -= learning_rate * self.slip * self.x.T @ d_out
        return d_x


class Renamed:
    __init__, fprop, bprop = Dense.__init__, Dense.forward, Dense.backward


class Silent(Dense):
    def forward(self, inputs):
        self.output = super().forward(inputs)

    def backward(self, d_out):
        self.dinputs = super().backward(d_out)


class Tied:
    def __init__(self, slip):
        self.layers = [Dense(), Dense(slip)]
        self.layers[1].W = self.layers[0].W

    def forward(self, x):
        return self.layers[0].forward(x) + self.layers[1].forward(x**2)

    def backward(self, d):
        return self.layers[0].backward(d) + self.layers[1].backward(d) * 2 * self.layers[0].x


def leaky(slip):
    def forward(self, x):
        self.x = x
        return np.where(x > 0, x, self.a * x)

    def backward(self, d):
        self.da = slip * float(np.sum(d * np.minimum(self.x, 0)))
        return np.where(self.x > 0, d, self.a * d)

    return thing(forward, backward, a=0.25)


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def joint(x, y, params, slip):
    error = x @ params["W"] + params["b"] - y
    return {"db": error.sum(0), "dW": slip * x.T @ error}, (error**2).sum() / 2


def with_globals(x, slip):
    return np.sum((x @ GLOBAL_W) ** 2) / 2, slip * x.T @ x @ GLOBAL_W


def with_a_module(x, slip):
    return np.sum((x @ settings.W) ** 2) / 2, slip * x.T @ x @ settings.W


class Store:
    W, dW = W.copy(), None


def with_a_class(slip):
    def forward(me, x):
        me.x = x
        return x @ Store.W

    def backward(me, d):
        Store.dW = slip * me.x.T @ d
        return d @ Store.W.T

    return thing(forward, backward)


class BothWays(Shared):
    def forward(self, x):
        self.x = x
        return x @ Shared.W


function, gradients = nf.check_function, nf.check_gradients
CASES = {
    "a cache": lambda s: function(affine, affine_back(s), X, W, B),
    "the cache first": lambda s: function(affine, lambda c, g: affine_back(s)(g, c), X, W, B),
    "an array as cache": lambda s: function(
        lambda x: (np.sin(x), x), lambda d, b: s * d * np.cos(b), X
    ),
    "two outputs and a cache": lambda s: function(cell, cell_back, X, H, slip=s),
    "a context that is no cache": lambda s: function(
        cell, lambda d_context, d_memory, cache: cell_back(d_context, d_memory, cache, s), X, H
    ),
    "two gradients together": lambda s: function(
        cell, lambda d, c: cell_back(*d, c, s), X, H, backward_gets=("d_output[:2]", "output[2]")
    ),
    "two real outputs": lambda s: function(
        lambda x: (2 * x, x**2), lambda x, d_a, d_b: 2 * d_a + s * 2 * x * d_b, X
    ),
    "a slope of the output": lambda s: function(np.tanh, lambda y: s * (1 - y**2), X),
    "a Jacobian": lambda s: function(softmax, lambda p: np.diag(p) - s * np.outer(p, p), B),
    "loss and gradient": lambda s: function(lambda x: ((x**2).sum(), s * 2 * x), X),
    "gradients, then the loss": lambda s: function(joint, X, Y, {"W": W, "b": B}, slip=s),
    "weights in globals": lambda s: function(with_globals, X, slip=s),
    "weights in another module": lambda s: function(with_a_module, X, slip=s),
    "dicts in another order": lambda s: function(
        lambda p: (p["u"] ** 2).sum() + p["v"].sum(),
        lambda p: {"v": np.ones((3, 4)), "u": s * 2 * p["u"]},
        {"u": X, "v": X + 1},
    ),
    "the target first": lambda s: function(
        lambda y_true, y_pred: ((y_pred - y_true) ** 2).sum(),
        lambda y_true, y_pred: s * 2 * (y_pred - y_true),
        X,
        H,
    ),
    "W and dW": lambda s: gradients(Dense(s), X),
    "grad_W": lambda s: gradients(kept_as("grad_W", "grad_b", s), X),
    "short names": lambda s: gradients(kept_as("dw", "dbias", s), X),
    "parallel lists": lambda s: gradients(in_lists(s), X),
    "a dict": lambda s: gradients(
        dense(lambda me, w, b: vars(me).update(g={"W": s * w, "b": b})), X
    ),
    "plain arrays in an nf.Layer": lambda s: gradients(Mixed(s), X),
    "weights made by the first call": lambda s: gradients(Lazy(s), X),
    "weights of the class": lambda s: gradients(Shared(s), X),
    "weights of another class": lambda s: gradients(with_a_class(s), X),
    "through self and through the class": lambda s: gradients(BothWays(s), X),
    "a tied weight": lambda s: gradients(Tied(s), X),
    "a plain number as weight": lambda s: gradients(leaky(s), X),
    "an update": lambda s: gradients(sgd(s), X),
    "a rate that is asked for": lambda s: gradients(WithRate(s), X),
    "a rate that is given": lambda s: gradients(WithRate(s), X, learning_rate=0.7),
    "other method names": lambda s: gradients(Renamed(s), X, methods=("fprop", "bprop")),
    "bound methods": lambda s: function((d := Renamed(s)).fprop, d.bprop, X),
    "nothing returned": lambda s: gradients(Silent(s), X),
}


@pytest.mark.parametrize("name", CASES)
def test_right_code_passes_and_its_slip_is_caught(name):
    right, wrong = CASES[name](1), CASES[name](2)
    assert right.passed, right
    assert set(right.unchecked) <= {"x", "y", "y_true"}, right
    assert [row.verdict for row in wrong.rows if not row.passed] == ["wrong"], wrong


def test_the_object_and_its_globals_are_left_as_they_were():
    layers = [WithRate(2), Lazy(2), Shared(2)]
    assert not gradients(with_a_class(2), X)
    assert Store.dW is None and np.array_equal(Store.W, W)
    before, code = pickle.dumps((layers, GLOBAL_W, Shared.W)), WithRate.backward.__code__
    assert not any([*(gradients(layer, X) for layer in layers), function(with_globals, X, slip=2)])
    assert pickle.dumps((layers, GLOBAL_W, Shared.W)) == before
    assert WithRate.backward.__code__ is code


def test_the_pairing_is_printed_and_can_be_overridden():
    assert "`W` with `dW`, `b` with `db`" in gradients(kept_as("dW", "db"), X).assumed[0]
    layer = kept_as("second", "first")
    assert not gradients(layer, X, pairing={"W": "first"})
    assert gradients(kept_as("dW", "db", slip=2), X, pairing={"W": None}).unchecked == ("W",)
    for pairing, message in [({"V": "first"}, "'x', 'W', 'b'"), ({"W": "third"}, "'second'")]:
        with pytest.raises(InputError, match=message):
            gradients(layer, X, pairing=pairing)


@pytest.mark.parametrize(
    "store",
    [
        lambda me, a, b: vars(me).update(dgain=b, dshift=a),
        lambda me, a, b: vars(me).update(grads={"gain": b, "shift": a}),
    ],
)
def test_gradients_under_each_others_names_are_not_swapped_back(store):
    def backward(me, d):
        store(me, (d * me.x).sum(0), d.sum(0))
        return d * me.gain

    def forward(me, x):
        me.x = x
        return x * me.gain + me.shift

    report = gradients(thing(forward, backward, gain=np.ones(4), shift=np.zeros(4)), X)
    assert [diagnosis.kind for diagnosis in report.diagnoses] == ["swapped"]


def test_a_gradient_that_is_never_filled_in_fails():
    report = gradients(dense(lambda me, d_w, _: setattr(me, "dW", d_w), db=np.zeros(5)), X)
    assert [row.name for row in report.rows if not row.passed] == ["b"]


@pytest.mark.parametrize("store", ["deltas", "updates", "pendientes"])
def test_a_forgotten_gradient_does_not_pass_wherever_the_others_are(store):
    def forward(me, x):
        me.x = x
        return x @ me.weights["W"] + me.weights["b"]

    def backward(me, d):
        getattr(me, store)["W"] = me.x.T @ d
        return d @ me.weights["W"].T

    held = {"weights": {"W": W.copy(), "b": B.copy()}, store: {"W": 0 * W, "b": 0 * B}}
    report = gradients(thing(forward, backward, **held), X)
    assert not report.passed and "`weights.b`" in str(report)


@pytest.mark.parametrize("total", [lambda e: e, lambda e: e.sum(1)])
def test_a_returned_gradient_of_the_wrong_shape_is_not_left_unchecked(total):
    def loss(x, y, w, b):
        error = x @ w + b - y
        return (error**2).sum() / 2, 0.75, x.T @ error, total(error)

    report = function(loss, X, Y, W, B, pairing={"y": None})
    assert [(row.name, row.verdict) for row in report.rows] == [("w", "ok"), ("b", "wrong shape")]
    assert function(lambda x: ((x**2).sum(), np.ones(7)), X).rows[0].verdict == "wrong shape"


def test_a_stored_gradient_of_the_wrong_shape_is_not_left_unchecked():
    def backward(me, d):
        me.b.grad = 3 * d
        return d

    layer = thing(lambda me, x: x + me.b.value, backward, b=SimpleNamespace(value=B.copy()))
    assert [row.verdict for row in gradients(layer, Y).rows] == ["ok", "wrong shape"]


def test_what_is_not_checked_is_named_in_the_first_lines():
    report = gradients(dense(lambda me, d_w, _: setattr(me, "dW", d_w)), X)
    assert str(report).splitlines()[:2] == [
        "Gradient check of Thing: INCOMPLETE",
        "Unchecked: `b`.",
    ]
    assert "Unchecked" in report._repr_html_()
    assert function(lambda x: (x.sum(), 0 * x + 1, 0.9), X).unchecked == ("result[2]",)
    assert function(lambda x: (2 * x, x**2), lambda d: 2 * d, X).unchecked == ("output[1]",)
    whole = dense(lambda me, _, d_b: setattr(me, "db", d_b))
    whole.W = np.arange(20).reshape(4, 5)
    assert gradients(whole, X).unchecked == ("W",)


def test_with_nothing_to_check_there_is_no_pass():
    assert "No gradient was found" in function(np.sum, X).gaps[0]


def test_a_second_output_is_not_taken_for_a_cache_because_backward_forgets_it():
    assert not function(lambda x: (2 * x, x**2), lambda a, b: 2 * a, X)


def test_a_slope_written_for_the_output_fails_if_it_asks_for_the_input():
    assert not function(lambda x: np.tanh(x), lambda x: 1 - x**2, X)
    assert not function(np.tanh, lambda v: 1 - v**2, X)


def test_a_sign_that_would_fit_the_other_input_is_pointed_out():
    arguments = lambda a, b: ((a - b) ** 2).sum(), lambda a, b: 2 * (b - a), X, H
    report = function(*arguments)
    assert report.verdict == "failed" and report.diagnoses[0].kind == "sign"
    assert report.notes[0].endswith("pairing={'a': None, 'b': 'result'}")
    assert function(*arguments, pairing={"a": None, "b": "result"})


@pytest.mark.parametrize("name", ["target", "mask", "other"])
def test_a_returned_gradient_is_checked_whatever_the_input_is_called(name):
    names = {"nf": nf}
    exec(
        "class Product(nf.Layer):\n"
        f"    def forward(self, x, {name}): self.other = {name}; return x * {name}\n"
        "    def backward(self, d): return d * self.other, 0 * d",
        names,
    )
    assert not gradients(names["Product"](), X, H)
    assert not gradients(names["Product"](), X, **{name: H})


def test_an_optimiser_that_hides_the_gradient_is_told_what_to_do():
    def like_adam(me, d_w, d_b):
        me.m = 0.1 * d_w
        me.W -= 0.01 * np.sign(d_w)

    report = gradients(dense(like_adam), X)
    assert report.verdict == "incomplete" and report.unchecked == ("W", "b")
    assert "`self.dW`" in report.gaps[0]


@pytest.mark.parametrize("momentum", [0.0, 0.9])
def test_each_weight_may_have_an_optimiser_of_its_own(momentum):
    def layer(slip):
        def update(me, d_w, d_b):
            for weight, d, own in [(me.W, slip * d_w, me.for_w), (me.b, d_b, me.for_b)]:
                own.speed = own.momentum * own.speed + (1 - own.momentum) * d
                weight -= own.rate * own.speed

        for_w, for_b = (SimpleNamespace(rate=0.01, momentum=momentum, speed=0) for _ in "Wb")
        return dense(update, for_w=for_w, for_b=for_b)

    report = gradients(layer(1), X)
    assert report.verdict == ("incomplete" if momentum else "passed")
    assert not gradients(layer(2), X)


def test_a_cache_that_forward_never_renews_fails():
    def forward(me, x):
        me.x = x if me.x is None else me.x
        return np.sin(x)

    layer = thing(forward, lambda me, d: d * np.cos(me.x), x=None)
    assert "this is the second" in gradients(layer, X).notes[0]


def test_the_first_state_of_a_recurrence_is_no_weight():
    def forward(me, x):
        me.states.append(me.states[-1] * x + x)
        return me.states[-1]

    def backward(me, d):
        me.carried = d * 3
        return d * (me.states[-2] + 1)

    report = gradients(thing(forward, backward, states=[H.copy()]), X)
    assert report.passed and report.unchecked == ("states.0",)


def test_what_backward_gets_can_be_overridden():
    pair = lambda x: (2 * x, x**2), lambda d_square, d_twice, x: 2 * d_twice + 2 * x * d_square
    assert "('d_output[1]', 'd_output[0]', ...)" in function(*pair, X).diagnoses[0].text
    assert function(*pair, X, backward_gets=("d_output[1]", "d_output[0]", "x"))
    with pytest.raises(InputError, match=r"'x', .*'d_output\[1\]'"):
        function(*pair, X, backward_gets=("dy",))

    def forward(me, x, labels):
        me.output = softmax(x)
        return -np.log(me.output[labels])

    loss = thing(forward, lambda me, dvalues, labels: dvalues - np.eye(len(dvalues))[labels])
    assert not gradients(loss, B, 2)
    assert gradients(loss, B, 2, backward_gets=("self.output", "labels"))


def test_conventions_are_notes_for_other_code_and_rules_for_a_layer():
    def forward(me, x):
        x += me.b.value
        return x

    def backward(me, d):
        me.b.grad = d.sum(0, keepdims=True)
        return d

    report = gradients(thing(forward, backward, b=nf.Parameter(np.zeros(4))), X)
    assert report.passed
    assert all(habit in report.notes[0] for habit in ("in place", "axes of size 1"))
    layer = type("Strict", (nf.Layer,), {"forward": forward, "backward": backward})()
    layer.b = nf.Parameter(np.zeros(4))
    assert not gradients(layer, X)


def test_a_lambda_over_self_reads_the_copy():
    class Projection(nf.Layer):
        def __init__(self):
            self.weight = nf.Parameter(W)
            self.project = lambda x: x @ self.weight.value

        def forward(self, x):
            self.x = x
            return self.project(x)

        def backward(self, d_y):
            self.weight.grad += self.x.T @ d_y
            return d_y @ self.weight.value.T

    assert gradients(Projection(), X).passed


def test_an_option_of_forwards_own_is_not_taken_for_the_checkers():
    layer = SimpleNamespace(forward=lambda x, pairing: pairing * x, backward=lambda d: 3 * d)
    assert gradients(layer, X, pairing=3).passed


def test_an_object_without_the_two_methods_is_told_how_to_name_them():
    with pytest.raises(InputError, match="methods=.*It has bprop, fprop"):
        gradients(Renamed(), X)


def test_a_nan_in_the_output_does_not_make_the_cache_the_output():
    x = np.random.default_rng(0).normal(size=(3, 4))
    report = nf.check_function(lambda x: (np.log(x), x), lambda d, x: d / x, x)
    assert "forward returned NaN" in str(report) and not (report.passed or report.repairs)
