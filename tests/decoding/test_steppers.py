import numpy as np
import pytest
from numpy.testing import assert_allclose

import numformer as nf
from numformer import layers
from numformer.decoding import CachedStepper, UncachedStepper
from tests.builders import ragged_batch, small_model
from tests.own_layers import CHANGES, RunningMean

every_stepper = pytest.mark.parametrize("stepper_class", [CachedStepper, UncachedStepper])


def assert_steps_as_forward_does(stepper_class, model):
    source, prefix, _ = ragged_batch()  # with padding in the prefix too
    stepper = stepper_class(model, source)
    for length in range(1, 5):
        logits = stepper.step(prefix[:, length - 1])
        assert model.training
        wanted = model.astype(np.float64).eval().forward(source, prefix[:, :length])[:, -1]
        assert_allclose(logits, wanted, atol=1e-12)
        rows = np.array([2, 0, 0, 3])
        source, prefix = source[rows], prefix[rows]
        stepper.reorder(rows)
    return stepper


@every_stepper
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_model_gives_the_logits_of_its_forward(stepper_class, change):
    model = small_model(dropout=0.2)
    CHANGES[change][0](model)
    assert_steps_as_forward_does(stepper_class, model)


@every_stepper
def test_so_does_a_model_whose_class_is_patched(stepper_class, monkeypatch):
    monkeypatch.setattr(layers.ReLU, "forward", RunningMean.forward)
    assert_steps_as_forward_does(stepper_class, small_model())


@every_stepper
def test_so_does_a_model_that_uses_one_layer_twice(stepper_class):
    model = small_model()
    model.decoder.layers[1] = model.decoder.layers[0]
    assert_steps_as_forward_does(stepper_class, model)


def test_other_settings_do_not_cost_the_cache():
    model = small_model(dropout=0.2)
    model.decoder.layers[0].self_attention.sublayer.heads.num_heads = 2
    stepper = assert_steps_as_forward_does(CachedStepper, model)
    assert stepper.cache.length == 4


@every_stepper
def test_a_recording_sees_the_steps(stepper_class):
    model = small_model(dropout=0.2)
    with nf.record(model) as calls:
        assert_steps_as_forward_does(stepper_class, model)
    assert calls["decoder"].output.shape == (4, 4, 12)


def test_a_lambda_that_listens_in_still_hears():
    model, heard = small_model(), []
    forward = model.output.forward
    model.output.forward = lambda x: heard.append(x.shape) or forward(x)
    CachedStepper(model, np.array([[3, 2]])).step(np.array([1]))
    assert heard == [(1, 1, 12)]
