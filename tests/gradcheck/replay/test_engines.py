"""Code on an autograd engine gets a recipe at once, and the recipe gives a verdict."""

import textwrap

import numpy as np
import pytest

import numformer as nf
from numformer.gradcheck.replay.engines import SCALARS, TORCH
from numformer.support.errors import InputError

X = np.random.default_rng(0).normal(size=(3, 5))


def follow(recipe, **names):
    *lines, last = textwrap.dedent(recipe.partition("\n")[2]).splitlines()
    names |= {"np": np, "nf": nf, "x": X}
    exec("\n".join(lines), names)
    return eval(last, names)


class Value:
    slip = 1

    def __init__(self, data, parents=()):
        self.data, self.grad, self.parents = data, 0.0, parents

    def __add__(self, other):
        return Value(self.data + other.data, [(self, 1), (other, 1)])

    def __mul__(self, other):
        return Value(self.data * other.data, [(self, other.data), (other, self.slip * self.data)])

    def backward(self, d=1.0):
        self.grad += d
        for parent, slope in self.parents:
            parent.backward(d * slope)


@pytest.mark.parametrize("slip", [1, 2])
def test_an_engine_of_single_numbers(slip, monkeypatch):
    monkeypatch.setattr(Value, "slip", slip)
    assert nf.check_function(lambda a: Value(a) * Value(a), 1.5).gaps == (SCALARS,)
    with pytest.raises(InputError, match="autograd engine"):
        nf.check_gradients(Value(1.0), X)
    report = follow(SCALARS, Value=Value, f=lambda v: v[0] * v[1] + v[2])
    assert report.verdict == ("passed" if slip == 1 else "failed")


@pytest.mark.extras
@pytest.mark.parametrize("slip", [1, 2])
def test_pytorch(slip):
    torch = pytest.importorskip("torch")

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, d):
            return slip * 2 * d * ctx.saved_tensors[0]

    assert nf.check_function(Square.forward, Square.backward, X).gaps == (TORCH,)
    with pytest.raises(InputError, match="PyTorch code"):
        nf.check_gradients(torch.nn.Linear(5, 2), X)
    report = follow(TORCH, torch=torch, f=Square.apply)
    assert report.verdict == ("passed" if slip == 1 else "failed")
