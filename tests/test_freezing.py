"""Freezing, adapters and swapping, alone and together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numformer as nf
from numformer.model import add_lora, merge_lora
from tests.builders import one_stack_model
from tests.own_layers import Centre, classifier

IDS = np.random.default_rng(0).integers(13, size=(4, 7))
X, LABELS = np.random.default_rng(0).normal(size=(6, 4)), np.arange(6) % 3


@pytest.mark.parametrize("frozen", [0, 1, 3])
@pytest.mark.parametrize("optimiser_first", [False, True])
def test_any_layer_can_be_frozen_and_the_others_learn_as_before(frozen, optimiser_first):
    plain, model = classifier(), classifier()
    early = nf.Adam(model.parameters(), weight_decay=0.1)
    nf.freeze(model.steps[frozen])
    before = model.steps[frozen].astype(float)
    nf.Trainer(plain, nf.Adam(plain.parameters())).step(X, LABELS)
    nf.Trainer(model, early if optimiser_first else nf.Adam(model.parameters())).step(X, LABELS)
    for name, parameter in model.named_parameters():
        assert not name.startswith(f"steps.{frozen}")
        assert_array_equal(parameter.grad, dict(plain.named_parameters())[name].grad)
    for layer in (before, model.steps[frozen]):
        nf.unfreeze(layer)
    for old, new in zip(before.parameters(), model.steps[frozen].parameters(), strict=True):
        assert_array_equal(old.value, new.value)


def test_the_checker_passes_a_frozen_layer_and_says_what_it_left_out():
    model = classifier()
    nf.freeze(model.steps[1])
    report = nf.check_gradients(model, X)
    assert report.passed and any("Frozen" in n and "steps.1.shift" in n for n in report.notes)


def test_a_file_keeps_what_was_frozen(tmp_path):
    model = one_stack_model()
    nf.freeze(model.blocks[0])
    nf.save(tmp_path / "model.npz", model)
    assert str(nf.load(tmp_path / "model.npz").model) == str(model)


def test_an_optimiser_from_before_the_adapters_is_refused():
    model = one_stack_model()
    optimizer = nf.Adam(model.parameters())
    add_lora(model, 2)
    with pytest.raises(ValueError, match="optimizer lacks.*add_lora"):
        nf.Trainer(model, optimizer)
    with pytest.raises(ValueError, match="nothing would learn"):
        optimizer.step()


@pytest.mark.parametrize("adapters_first", [True, False])
@pytest.mark.parametrize("cls", [nf.LayerNorm, nf.Linear])
def test_adapters_go_with_layers_of_ones_own(adapters_first, cls):
    def trained(own):
        model, mine = one_stack_model(), type("Mine", (cls,), {}) if own else cls
        steps = [lambda: add_lora(model, 2, rng=0), lambda: nf.swap_layers(model, cls, mine)]
        for step in steps if adapters_first else reversed(steps):
            step()
        nf.Trainer(model, nf.Adam(model.parameters(), 0.1), shards=2).step(IDS, IDS)
        return model.forward(IDS)

    assert_array_equal(trained(own=True), trained(own=False))
    assert not np.allclose(trained(own=True), one_stack_model().forward(IDS))


def test_merging_is_refused_where_it_would_change_the_model():
    tied, own = one_stack_model(), one_stack_model()
    tied.blocks[1].feed_forward.expand.weight = tied.blocks[0].feed_forward.expand.weight
    nf.swap_layers(own, nf.Linear, type("Mine", (nf.Linear,), {}))
    for model, message in [(tied, "untie"), (own, "Mine may compute")]:
        add_lora(model, 2)
        with pytest.raises(ValueError, match=message):
            merge_lora(model)


def test_adapters_can_be_saved_alone(tmp_path):
    model, built, other = (one_stack_model() for _ in range(3))
    other.norm.gain.value[0] = 5
    for seed, each in enumerate((model, built, other)):
        add_lora(each, 2, rng=seed)
    nf.Trainer(model, nf.Adam(model.parameters(), 0.1)).step(IDS, IDS)
    nf.save(path := tmp_path / "adapters.npz", model, adapters_only=True)
    with np.load(path) as file:
        assert len(file) == 1 + len(model.parameters())
    assert_array_equal(nf.load(path, model=built).model.forward(IDS), model.forward(IDS))
    for given, message in [(None, "only adapters.*add_lora"), (other, "other weights")]:
        with pytest.raises(ValueError, match=message):
            nf.load(path, model=given)


def test_a_state_dict_has_the_frozen_weights_and_the_running_averages():
    first, second = one_stack_model(), one_stack_model()
    second.embedding.weight.value += 1
    for model in (first, second):
        model.norm = Centre(12)
        add_lora(model, 2)
    first.norm.train().forward(np.ones((2, 12)))
    second.load_state_dict(first.state_dict())
    assert_allclose(second.eval().forward(IDS), first.eval().forward(IDS), atol=0)


def test_adapters_are_saved_with_whatever_else_was_unfrozen(tmp_path):
    model, built = one_stack_model(), one_stack_model()
    for each in (model, built):
        add_lora(each, 2)
    nf.unfreeze(model.norm)
    model.norm.gain.value *= 2
    nf.save(tmp_path / "adapters.npz", model, adapters_only=True)
    nf.load(tmp_path / "adapters.npz", model=built)
    assert_array_equal(built.forward(IDS), model.forward(IDS))
