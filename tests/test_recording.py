import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numformer as nf
from numformer import layers
from numformer.core import named_layers
from tests.builders import gradients_of, loss_and_gradients, ragged_batch, small_model
from tests.own_layers import Chain, Tanh

X = np.random.default_rng(0).normal(size=(3, 4))


def test_each_call_has_its_arrays_and_their_true_gradients():
    model, batch = small_model(), ragged_batch()
    with nf.record(model) as calls:
        _, gradients = loss_and_gradients(model, *batch)
    assert_array_equal(gradients, loss_and_gradients(small_model(), *batch)[1])
    assert set(calls) == {path for path, _ in named_layers(model)}

    call = calls["decoder.layers.1.cross_attention"]
    assert call.output.tolist() == call.layer.forward(*call.inputs, **call.options).tolist()
    for recorded, again in zip(call.d_inputs, call.layer.backward(call.d_output), strict=True):
        assert_array_equal(recorded, again)
    assert calls[""].d_inputs == (None, None) and calls["source_input"].d_inputs == (None,)


def test_a_loss_has_a_gradient_of_one_and_none_for_its_ids():
    criterion = nf.CrossEntropy()
    with nf.record(criterion) as calls:
        criterion.forward(X, np.array([1, 2, 3]))
        assert (calls[""].d_output, calls[""].d_inputs) == (None, ())
        d_logits = criterion.backward()
    assert calls[""].d_output == 1 and calls[""].d_inputs[1] is None
    assert_array_equal(calls[""].d_inputs[0], d_logits)


def test_the_arrays_are_copies_and_only_the_latest_pass_is_kept():
    model = Chain(Tanh(), layers.Identity())
    with nf.record(model) as calls:
        for scale in range(5):
            model.forward(X * scale)[...] = 0
    assert len(calls.history) == 3
    assert_array_equal(calls["steps.0"].output, np.tanh(X * 4))
    with pytest.raises(KeyError, match="steps.2.*list\\(calls\\)"):
        calls["steps.2"]


def test_a_layer_that_is_used_twice_gets_its_gradients_last_first():
    class Double(nf.Layer):
        def forward(self, x):
            return 2 * x

        backward = forward

    model = Chain(*[Double()] * 2)
    with nf.record(model) as calls:
        model.backward(np.ones_like(model.forward(X)))
    assert [call.d_output[0, 0] for call in calls.history[1:]] == [2, 1]


def test_nothing_is_left_behind_even_by_an_exception_or_a_nested_recording():
    model = Chain(nf.Linear(4, 2, rng=0))
    own_forward = model.steps[0].forward = lambda x: x[:, :2]
    with pytest.raises(TypeError), nf.record(model) as outer, nf.record(model) as inner:
        model.forward(X)
        model.forward(None)
    assert list(outer) == list(inner) == ["", "steps.0"]
    assert vars(model).keys() == vars(Chain()).keys() and model.steps[0].forward is own_forward


@pytest.mark.parametrize(
    "copier", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: m.astype(float)]
)
def test_a_copy_made_meanwhile_runs_itself_unwatched(copier):
    model = Chain(nf.Linear(4, 2, rng=0))
    with nf.record(model) as calls:
        twin = copier(model)
        twin.steps[0].weight.value[...] = 0
        assert not twin.forward(X).any()
        assert nf.check_gradients(model, X).passed
    assert not calls and "forward" not in vars(twin)


def test_a_swap_made_meanwhile_takes_effect():
    model = Chain(layers.ReLU())
    with nf.record(model):
        nf.swap_layers(model, layers.ReLU, Tanh)
        assert_array_equal(model.forward(X), np.tanh(X))


@pytest.mark.parametrize("dropout, shards", [(0.0, 2), (0.3, 1)])
def test_a_trainers_step_is_seen_whole_and_stays_the_same(dropout, shards):
    seen, unseen, batch = small_model(dropout=dropout), small_model(dropout=dropout), ragged_batch()
    one, other = (nf.Trainer(m, nf.SGD(m.parameters(), 0.1), shards=shards) for m in (seen, unseen))
    with nf.record(seen) as calls:
        assert one.step(*batch) == pytest.approx(other.step(*batch), abs=1e-12)
    assert calls["output"].d_output.shape == (5, 6, 13)
    one.step(*batch), other.step(*batch)
    assert_allclose(gradients_of(seen), gradients_of(unseen), atol=1e-12)


def test_a_plain_number_among_the_inputs_gets_no_gradient_and_a_patch_outlasts_the_block():
    layer = nf.Layer()
    layer.forward, layer.backward = np.multiply, lambda d: 2 * d
    with nf.record(layer) as calls:
        layer.backward(layer.forward(2.0, X))
        layer.forward = np.add
    assert calls[""].d_inputs[0] is None and layer.forward is np.add
