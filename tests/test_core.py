import threading
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import numformer as nf
from numformer.layers import ReLU
from numformer.swap import with_own_gradients
from tests.builders import ragged_batch, small_model
from tests.own_layers import Tanh


class Handmade(nf.Layer):
    def __init__(self):
        self.scale = nf.Parameter([1, 2])
        self.stack = [nf.Linear(2, 2, rng=0), [nf.LayerNorm(2)]]
        self.same_scale = self.scale


def test_parameters_are_found_in_attributes_and_lists_and_listed_once():
    names = [name for name, _ in Handmade().named_parameters()]
    assert names == ["scale", "stack.0.weight", "stack.0.bias", "stack.1.0.gain", "stack.1.0.bias"]


def test_eval_and_train_reach_every_layer():
    layer = Handmade().eval()
    assert not layer.stack[1][0].training
    assert layer.train().stack[1][0].training


def test_state_dict_copies_and_loading_is_in_place():
    layer = Handmade()
    array, state = layer.scale.value, layer.state_dict()
    state["scale"] += 1
    assert array.tolist() == [1, 2]
    layer.load_state_dict(state)
    assert array.tolist() == [2, 3]


@pytest.mark.parametrize(
    "change, message",
    [({"stack.1.0.bias": np.zeros(1)}, r"stack.1.0.bias.*\(2,\)"), ({"extra": 0}, "extra")],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    layer = Handmade()
    with pytest.raises(ValueError, match=message):
        layer.load_state_dict(layer.state_dict() | {"scale": np.zeros(2)} | change)
    assert layer.scale.value.tolist() == [1, 2]


def test_astype_makes_an_independent_copy_that_stays_tied():
    layer = Handmade()
    twin = layer.astype(np.float32)
    twin.scale.value += 1
    assert twin.scale is twin.same_scale and twin.scale.grad.dtype == np.float32
    assert layer.scale.value.tolist() == [1, 2]


def test_printing_shows_the_tree_and_the_counts():
    assert str(Handmade()).splitlines() == [
        "Handmade(scale 2, same_scale 2 tied)  [12 parameters]",
        "  stack.0: Linear(weight 2x2, bias 2)  [6 parameters]",
        "  stack.1.0: LayerNorm(gain 2, bias 2)  [4 parameters]",
    ]


def test_swapping_changes_behaviour_and_keeps_parameters():
    class Absolute(nf.Layer):
        def forward(self, x):
            return np.abs(x)

    model, (source, decoder_input, _) = small_model(), ragged_batch()
    before, parameters = model.forward(source, decoder_input), model.parameters()
    assert len(nf.swap_layers(model, ReLU, Absolute)) == 4
    assert model.parameters() == parameters
    assert not np.allclose(model.forward(source, decoder_input), before)


def test_a_replica_shares_values_but_not_gradients():
    layer = Handmade()
    twin = with_own_gradients(layer)
    assert twin.scale.value is layer.scale.value
    assert not np.shares_memory(twin.scale.grad, layer.scale.grad)


@dataclass(slots=True)
class Slotted:
    layer: nf.Layer


def test_layers_are_found_in_helper_objects_and_not_in_an_optimiser_or_trainer():
    layer, shared = nf.Layer(), nf.LayerNorm(2)
    layer.helper = SimpleNamespace(again=shared, owner=layer, inner=Slotted(nf.Linear(2, 2)))
    layer.helper.itself, layer.norm = layer.helper, shared
    other = small_model()
    layer.trainer = nf.Trainer(other, nf.Adam(other.parameters()))
    assert list(layer.eval().state_dict()) == [
        *("norm.gain", "norm.bias", "helper.inner.layer.weight", "helper.inner.layer.bias")
    ]
    assert not layer.helper.inner.layer.training


def test_a_copys_lambdas_and_views_read_the_copy():
    class Closed(nf.Layer):
        def __init__(self):
            self.weight = weight = nf.Parameter(np.ones((2, 3), np.float32))
            self.flipped, self.lock = weight.value.T, threading.Lock()
            self.readers = [lambda: self.weight.value, lambda w=weight: w.value]

    twin = Closed().astype(np.float64)
    twin.weight.value += 1
    assert [a.sum() for a in (twin.flipped, *(read() for read in twin.readers))] == [12, 12, 12]


def test_a_swap_finds_a_translators_model_and_says_if_it_finds_nothing():
    translator = nf.Translator(small_model(), tokenizer=None)
    assert nf.swap_layers(translator, ReLU, Tanh)[0].startswith("model.encoder")
    with pytest.raises(ValueError, match="nothing was swapped"):
        nf.swap_layers(translator.model, ReLU, Tanh)
    with pytest.raises(ValueError, match="classes"):
        nf.swap_layers(translator.model, Tanh, ReLU())
