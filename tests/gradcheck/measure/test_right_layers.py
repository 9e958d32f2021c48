"""The checker does not accuse: right layers pass, in the situations that trip up plain checkers."""

import logging
import random
import threading

import numpy as np
import pytest

from numformer import Layer, Parameter, layers
from numformer.cli.library_checks import COMPONENTS, Bench
from numformer.gradcheck import assert_gradients
from tests.gradcheck import student_layers as s
from tests.gradcheck.seeds import SEEDS

MODULE_RNG = np.random.default_rng(0)

DRAWS = {
    "own Generator": (lambda me, shape: me.source.random(shape), np.random.default_rng),
    "own RandomState": (lambda me, shape: me.source.rand(*shape), np.random.RandomState),
    "NumPy's global": (lambda me, shape: np.random.rand(*shape), None),
    "np.random as an attribute": (lambda me, shape: me.source.rand(*shape), lambda _: np.random),
    "a bound method": (lambda me, shape: me.source(shape), lambda _: np.random.random),
    "a module's Generator": (lambda me, shape: MODULE_RNG.random(shape), None),
    "a new Generator": (lambda me, shape: np.random.default_rng().random(shape), None),
    "the random module": (
        lambda me, shape: np.reshape([random.random() for _ in range(np.prod(shape))], shape),
        None,
    ),
}


def noise(name, seed=0, mistake=None):
    draw, source = DRAWS[name]
    return s.Noise(draw, source and source(seed), mistake)


class Aliases(Layer):
    """Reaches its weight through a view and a closure, and holds things that cannot be copied."""

    def __init__(self, rng):
        self.w = Parameter(rng.standard_normal((3, 5), np.float32))
        self.w_t = self.w.value.T
        self.again = lambda x: x @ self.w.value.T
        self.lock, self.log = threading.Lock(), logging.getLogger(__name__)

    def forward(self, x):
        self.x = x
        return x @ self.w_t + self.again(x)

    def backward(self, d):
        self.w.grad += 2 * s.rows(d).T @ s.rows(self.x)
        return 2 * d @ self.w.value


def two_outputs(backward):
    def forward(me, x):
        me.x = x
        return np.sin(x), x.sum(-1)

    return s.Wired(forward, backward)


def filled(value):
    def forward(me, x, hidden):
        me.hidden = hidden
        return np.where(hidden, value, x)

    return s.Wired(forward, lambda me, d: (d * ~me.hidden, None))


def stacked_twice(rng):
    def forward(me, x):
        me.stack.append(x)
        return np.sin(x)

    sine = s.Wired(forward, lambda me, d: d * np.cos(me.stack.pop()), stack=[])
    return s.Chain(sine, s.Dense(5, 5, rng), sine)


def scaler():
    def forward(me, x):
        me.x = x
        return x * me.scale.value

    def backward(me, d):
        me.scale.grad += np.sum(d * me.x)
        return d * me.scale.value

    return s.Wired(forward, backward, scale=Parameter(1.0))


def maximum():
    def forward(me, x):
        me.x = x
        return x.max(-1)

    return s.Wired(forward, lambda me, d: (me.x == me.x.max(-1, keepdims=True)) * d[..., None])


def after_forward(layer, x):
    layer.forward(x[:1])
    return layer, x


FUTURE = np.triu(np.ones((3, 3)), 1)

# Each takes a generator and an x of shape (2, 3, 5), and gives a layer and its inputs.
AT_ANY_SCALE = {
    "tanh": lambda rng, x: (s.tanh(), x),
    "sine": lambda rng, x: (s.Elementwise(np.sin, np.cos), x),
    "logarithm": lambda rng, x: (s.Elementwise(np.log, np.reciprocal), np.abs(x)),
    "relu": lambda rng, x: (s.relu(), x),
    "softmax": lambda rng, x: (layers.Softmax(), x),
    "layer norm": lambda rng, x: (layers.LayerNorm(5), x),
    "loss": lambda rng, x: (layers.CrossEntropy(0.1), x, rng.integers(0, 5, (2, 3))),
    "float32 inside": lambda rng, x: (s.Dense(5, 2, rng, inside=np.float32), x),
}
RIGHT = {
    "on a kink": lambda rng, x: (s.relu(), x.round()),
    "all on a kink": lambda rng, x: (s.relu(), 0 * x),
    "a large input with kinks": lambda rng, x: (s.relu(), rng.normal(size=(30, 40)).round()),
    "beside a kink": lambda rng, x: (s.relu(), x * 10 ** rng.uniform(-9, 0, x.shape)),
    "on a jump": lambda rng, x: (s.Elementwise(lambda x: x % 1, np.ones_like), x.round(1)),
    "tied maxima": lambda rng, x: (maximum(), x.round()),
    "constant rows": lambda rng, x: (layers.LayerNorm(5), 0 * x + 1),
    "a large offset": lambda rng, x: (layers.LayerNorm(5), x + 1e6),
    "mixed scales": lambda rng, x: (s.Elementwise(np.log, np.reciprocal), 10 ** (2 * x)),
    "float32 input": lambda rng, x: (layers.FeedForward(5, 4, rng=rng), x.astype(np.float32)),
    "hidden float32": lambda rng, x: (s.Float32Branch(s.Chain(s.Dense(5, 5, rng), s.tanh())), x),
    "one array three times": lambda rng, x: (s.Attention(5, 1, rng), x, x, x, FUTURE),
    "a true zero in float32": lambda rng, x: (s.Attention(5, 1, rng, inside=np.float32), x, x, x),
    "running averages": lambda rng, x: (s.BatchNorm(5), s.rows(x)),
    "eval mode": lambda rng, x: (s.BatchNorm(5).eval(), s.rows(x)),
    "after a forward": lambda rng, x: after_forward(layers.FeedForward(5, 4, rng=rng), x),
    "a loss with a float target": lambda rng, x: (s.SquaredError(), x, rng.normal(size=x.shape)),
    "two gradients": lambda rng, x: (
        two_outputs(lambda me, a, b: a * np.cos(me.x) + b[..., None]),
        x,
    ),
    "minus infinity out": lambda rng, x: (filled(-np.inf), x, x > 0.5),
    "minus 1e9 out": lambda rng, x: (filled(-1e9), x, x > 0.5),
    "a child that keeps a stack": lambda rng, x: (stacked_twice(rng), x),
    "views, closures and locks": lambda rng, x: (Aliases(rng), x),
    "a 0-D parameter": lambda rng, x: (scaler(), x),
    "a Python float": lambda rng, x: (scaler(), float(x[0, 0, 0])),
    "nested lists": lambda rng, x: (s.Dense(5, 2, rng), x.tolist()),
    "a list of arrays": lambda rng, x: (
        s.Wired(lambda me, xs: np.concatenate(xs), lambda me, d: [d[:2], d[2:]]),
        [x, x],
    ),
    "a large table": lambda rng, x: (s.Table(500, 8, rng), rng.integers(0, 500, (4, 9))),
}
for name in DRAWS:
    RIGHT[f"dropout from {name}"] = lambda rng, x, n=name: (noise(n, rng.integers(99)), x)
for name, build in AT_ANY_SCALE.items():
    for scale in (1e-6, 1, 1e3, 1e6):
        RIGHT[f"{name} at {scale:g}"] = lambda rng, x, b=build, c=scale: b(rng, x * c)


def check(name, seed):
    rng = np.random.default_rng(seed)
    assert_gradients(*RIGHT[name](rng, rng.standard_normal((2, 3, 5))))


@pytest.mark.parametrize("name", RIGHT)
def test_right_layer_passes(name):
    check(name, seed=0)


def test_many_kinks_along_one_direction_are_no_mistake():
    check("beside a kink", seed=2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_no_false_alarm_on_any_seed(seed):
    np.random.seed(seed)
    random.seed(seed)
    for name in RIGHT:
        check(name, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_no_false_alarm_in_the_library(seed):
    """The small components on every seed, and the five large ones in turn."""
    *small, a, b, c, d, e = COMPONENTS
    for name in [*small, [a, b, c, d, e][seed % 5]]:
        report = COMPONENTS[name](Bench(seed=seed)).check()
        assert report.passed, str(report)
