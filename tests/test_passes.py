"""Several passes through one model: forward_only, shared, extra_loss, and stale memory."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numformer as nf
from numformer import layers
from tests.builders import gradients_of, one_stack_model
from tests.own_layers import Centre, Chain, Tanh

IDS = np.random.default_rng(0).integers(13, size=(2, 3, 7))
X = np.random.default_rng(0).normal(size=(2, 5, 4))


def language_model():
    model = one_stack_model()
    nf.swap_layers(model, layers.TanhGELU, Tanh)  # which keeps a plain attribute
    return model


def gradient(model, before_loss=lambda: None, after_loss=lambda: None, ids=IDS[0]):
    criterion, logits = nf.CrossEntropy(), model.forward(ids[:, :-1])
    before_loss()
    criterion.forward(logits, ids[:, 1:])
    after_loss()
    model.backward(criterion.backward())
    return gradients_of(model)


@pytest.mark.parametrize("when", ["before_loss", "after_loss"])
def test_a_pass_that_is_forward_only_or_on_a_twin_disturbs_nothing(when):
    model = language_model()

    def others():
        with nf.forward_only():
            model.forward(IDS[1])
            model.output.forward(np.ones((1, 12)))
        nf.shared(model).forward(IDS[1])

    assert_array_equal(gradient(model, **{when: others}), gradient(language_model()))


@pytest.mark.parametrize("when", ["before_loss", "after_loss"])
def test_a_second_forward_is_refused_by_name(when):
    model = language_model()
    with pytest.raises(RuntimeError, match="OutputProjection at `output`.*forward_only"):
        gradient(model, **{when: lambda: model.forward(IDS[1, :, :-1])})


def test_a_forward_that_is_run_again_for_backward_is_ordinary():
    model, criterion = language_model(), nf.CrossEntropy()
    with nf.forward_only():
        logits = model.forward(IDS[0, :, :-1])
    criterion.forward(logits, IDS[0, :, 1:])
    model.forward(IDS[0, :, :-1])
    model.backward(criterion.backward())
    assert_array_equal(gradients_of(model), gradient(language_model()))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_twin_does_not_repeat_the_layers_random_numbers(make):
    layer = Tanh()
    layer.rng = make(0)
    assert nf.shared(layer).rng.random() != layer.rng.random()


@pytest.mark.parametrize("when", ["before_loss", "after_loss"])
def test_so_is_a_later_forward_of_one_child(when):
    model = language_model()
    with pytest.raises(RuntimeError, match="LayerNorm at `norm` ran forward again"):
        gradient(model, **{when: lambda: model.norm.forward(np.ones((3, 6, 12)))})


def test_a_forward_with_no_backward_is_ordinary():
    model = language_model()
    nf.CrossEntropy().forward(model.forward(IDS[1]), IDS[1])
    assert_array_equal(gradient(model), gradient(language_model()))


def test_twins_add_into_the_same_gradients():
    model, losses = language_model(), [nf.CrossEntropy(), nf.CrossEntropy()]
    both = list(zip([model, nf.shared(model)], losses, IDS, strict=True))
    for each, loss, ids in both:
        loss.forward(each.forward(ids[:, :-1]), ids[:, 1:])
    for each, loss, _ in both:
        each.backward(loss.backward())
    assert_allclose(gradients_of(model), sum(gradient(language_model(), ids=ids) for ids in IDS))


def test_one_layer_in_two_places_is_told_how_to_share():
    linear = nf.Linear(4, 4, rng=0)
    twice = Chain(linear, linear)
    with pytest.raises(RuntimeError, match=r"Linear at `steps.0`.*nf.shared\(layer\)"):
        twice.backward(twice.forward(X))
    nf.assert_gradients(Chain(linear, Tanh(), nf.shared(linear)), X)


def test_forward_only_remembers_nothing():
    linear = nf.Linear(4, 4)
    with nf.forward_only():
        y = linear.forward(X)
    with pytest.raises(RuntimeError, match="no forward of its own"):
        linear.backward(y)


def test_a_twin_has_state_of_its_own():
    layer = Centre(4)
    nf.shared(layer).forward(X)
    assert not layer.kept.mean.any()


class Penalised(nf.Layer):
    mixes = "features"
    slope = 2

    def forward(self, x):
        self.remember(x)
        self.extra_loss = float(np.mean(x**2))
        return x

    def backward(self, d_y):
        (x,) = self.recall()
        return d_y + self.slope * x / x.size


def test_the_checker_includes_the_extra_loss():
    model = Chain(nf.Linear(4, 4, rng=0), Penalised(), Tanh())
    nf.assert_gradients(model, X)
    model.steps[1].slope = 0
    assert nf.check_gradients(model, X).culprits == ("steps.1",)


@pytest.mark.parametrize("shards", [1, 2])
def test_the_trainer_adds_and_reports_the_extra_loss_of_the_whole_batch(shards):
    plain, model = one_stack_model(), one_stack_model()
    plain.dropout, model.dropout = Penalised(), Penalised()
    wanted, batch = gradient(plain), (IDS[0, :, :-1], IDS[0, :, 1:])
    loss = nf.CrossEntropy().forward(plain.forward(batch[0]), batch[1]) + plain.total_extra_loss()
    trainer = nf.Trainer(model, nf.SGD(model.parameters(), 0.0), shards=shards)
    for run in (trainer.loss, trainer.step, trainer.step, trainer.loss):
        assert run(*batch) == pytest.approx(loss, abs=1e-12)
        assert trainer.extra_loss == plain.dropout.extra_loss > 0
    assert_allclose(gradients_of(model), wanted, atol=1e-12)
