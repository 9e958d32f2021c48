"""A changed model comes back from its file as itself, or not at all."""

import collections
import enum
import json
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numformer as nf
from numformer import layers
from numformer.text import Tokenizer
from tests.builders import DATA, ragged_batch, small_model, weights_of
from tests.own_layers import CHANGES, Chain, Tanh, classifier, network_of

TOKENIZER = Tokenizer.learn(["ab"], 0)
IDS = ragged_batch()[:2]
X = np.random.default_rng(0).normal(size=(5, 4))


def model_with(change=lambda model: None, seed=0, **choices):
    model = small_model(seed, vocab_size=len(TOKENIZER), **choices)
    change(model)
    return model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def header_of(path):
    with np.load(path) as file:
        return json.loads(file["header"].tobytes())


@pytest.mark.parametrize("name", CHANGES)
def test_other_layers_load_only_into_a_model_that_has_them(name, path):
    change, word = CHANGES[name]
    model, stock = model_with(change), model_with(seed=1)
    model.forward(*IDS)  # which moves any running mean
    nf.Translator(model, TOKENIZER).save(path)
    for given in (None, stock):
        with pytest.raises(ValueError, match=word if given is None else "where this model has"):
            nf.load(path, model=given)
    assert_array_equal(weights_of(stock), weights_of(model_with(seed=1)))
    built = model_with(change, seed=1)
    assert nf.load(path, model=built).model is built
    assert_array_equal(built.forward(*IDS), model.eval().forward(*IDS))


def test_a_patched_class_is_named(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(layers.ReLU, "forward", Tanh.forward)
        nf.Translator(model_with(), TOKENIZER).save(path)
    with pytest.raises(ValueError, match="saved with ReLU at encoder"):
        nf.load(path)


def test_a_new_tie_is_not_lost(path):
    def tie(model):
        model.output.weight = model.target_input.embedding.weight

    nf.Translator(model_with(tie), TOKENIZER).save(path)
    with pytest.raises(ValueError, match="same Parameter as target_input.embedding.weight"):
        nf.load(path)


def test_settings_come_back_with_no_model_given_and_are_put_back_in_one(path):
    def change(model):
        model.encoder.layers[0].feed_forward.norm.eps = 0.5
        model.source_input.positions.table *= 2

    for saved, given in [(model_with(change), None), (model_with(), model_with(change))]:
        nf.Translator(saved, TOKENIZER).save(path)
        assert_array_equal(nf.load(path, model=given).model.forward(*IDS), saved.forward(*IDS))


def test_a_stock_model_has_no_changes_even_while_it_is_recorded(path):
    model = model_with()
    with nf.record(model):
        model.eval().forward(*IDS)
        nf.Translator(model, TOKENIZER).save(path)
    assert header_of(path)["changes"] == {"parts": {}, "state": {}}
    with pytest.raises(ValueError, match="numformer.ReLU at .*Tanh"):
        nf.load(path, model=model_with(CHANGES["another activation"][0]))
    with pytest.raises(ValueError, match="num_heads=3"):
        nf.load(path, model=model_with(num_heads=2))


def test_an_early_file_loads_into_any_model_that_it_fits():
    built = nf.load(DATA / "model-v1.npz").model
    nf.swap_layers(built, layers.ReLU, Tanh)
    assert isinstance(network_of(nf.load(DATA / "model-v1.npz", model=built).model).relu, Tanh)
    with pytest.raises(ValueError, match="do not fit"):
        nf.load(DATA / "model-v1.npz", model=classifier())


def test_any_layer_is_saved_with_its_state_and_its_precision(path):
    model = classifier()
    model.forward(X), model.forward(X[:3])
    nf.save(path, model)
    with pytest.raises(ValueError, match="Chain.*model="):
        nf.load(path)
    loaded = nf.load(path, model=classifier().astype(np.float32)).model
    assert (loaded.steps[1].calls, loaded.steps[1].kept.sizes) == (2, [5, 3])
    assert_array_equal(loaded.forward(X), model.eval().forward(X))
    loaded.train().forward(X)  # and its arrays can be written to


def test_a_format_2_file_still_opens():
    model = nf.load(DATA / "model-v2.npz", model=classifier()).model
    assert model.steps[1].kept.sizes == [5]
    assert model.forward(X)[0] == pytest.approx([-0.2683166, 0.0756394, 0.1334747], abs=1e-6)


def test_every_kind_of_state_keeps_its_type(path):
    def layer(count):
        made = Tanh()
        made.state_names = ("mixed", "alias")
        made.recent = collections.deque(range(count), maxlen=3)
        made.counts = collections.Counter({(1, "a"): count})
        made.mixed = {"weight": nf.Parameter([1.0]), "mask": np.arange(3) < count}
        made.pair, made.number = (None, float("inf")), np.float32(count)
        made.view, made.alias = made.mixed["weight"].value[:], made.mixed["mask"]
        return made

    nf.save(path, layer(2))
    loaded = nf.load(path, model=layer(0)).model
    assert repr(vars(loaded)) == repr(vars(layer(2).eval()) | {"_as_loaded": True})
    assert loaded.view.base is loaded.mixed["weight"].value and loaded.alias is loaded.mixed["mask"]


def test_loading_leaves_the_array_that_a_layer_kept_from_its_caller(path):
    saved, built, mine = Tanh(), Tanh(), np.ones(3)
    saved.x, saved.state_names, built.x = np.zeros(3), ("x",), mine
    nf.save(path, saved)
    assert not nf.load(path, model=built).model.x.any() and mine.all()


def test_a_function_is_known_by_name_and_what_cannot_be_saved_is_refused(path):
    saved, built = Chain(), Chain()
    saved.function, built.function, saved.lock = np.tanh, np.sin, threading.Lock()
    with pytest.raises(ValueError, match="lock at lock.*scratch_names"):
        nf.save(path, saved)
    saved.scratch_names = ("lock",)
    nf.save(path, saved)
    with pytest.raises(ValueError, match="function tanh.*function sin"):
        nf.load(path, model=built)


@pytest.mark.parametrize("place", ["encoder.layers", "output.forward", "config", "nowhere.x"])
def test_a_damaged_file_cannot_put_state_in_the_place_of_a_part(place, path):
    nf.Translator(model_with(), TOKENIZER).save(path)
    header = header_of(path) | {"changes": {"parts": {}, "state": {place: 3}}}
    with np.load(path) as file:
        arrays = dict(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8))
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match="no place"):
        nf.load(path)


def test_settings_that_two_layers_share_stay_shared(path):
    def build(temperature):
        model = Chain(Tanh())
        model.knobs = model.steps[0].knobs = {"temperature": temperature}
        return model

    nf.save(path, build(2.0))
    loaded = nf.load(path, model=build(1.0)).model
    assert loaded.knobs is loaded.steps[0].knobs and loaded.knobs == {"temperature": 2.0}


def test_a_note_on_a_stock_model_does_not_stop_it_from_loading(path):
    model = model_with(lambda m: setattr(m, "notes", SimpleNamespace(rate=0.1)))
    nf.Translator(model, TOKENIZER).save(path)
    assert_array_equal(weights_of(nf.load(path).model), weights_of(model))


def test_a_layer_that_only_a_lambda_holds_is_refused(path):
    model, hidden = Chain(), nf.Linear(2, 2)
    model.run = lambda x: hidden.forward(x)
    with pytest.raises(ValueError, match="only a lambda"):
        nf.save(path, model)


def test_another_member_of_an_enum_is_refused_and_not_overwritten(path):
    kinds, saved, built = enum.Enum("Kind", "A B"), Tanh(), Tanh()
    saved.kind, built.kind = kinds
    nf.save(path, saved)
    with pytest.raises(ValueError, match="Kind.A.*Kind.B"):
        nf.load(path, model=built)
    assert built.astype(float).kind is kinds.B and kinds.B.value == 2
