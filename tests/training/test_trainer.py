from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import numformer as nf
from numformer import layers
from numformer.training import worker
from tests.builders import gradients_of, loss_and_gradients, ragged_batch, small_model, weights_of
from tests.own_layers import CHANGES, Tanh, classifier


def trainer_for(model, **options):
    return nf.Trainer(model, nf.SGD(model.parameters(), lr=0.1), 0.1, **options)


@pytest.mark.parametrize("shards", [None, 1, 2, 3, 9])
@pytest.mark.parametrize("in_pieces", [False, True])
def test_a_step_equals_the_plain_one_however_it_is_cut(shards, in_pieces, monkeypatch):
    if in_pieces:
        for name in ("ACTIVATION_SIZE", "MIN_TOKENS", "LOGITS_SIZE", "MIN_LOGIT_ROWS"):
            monkeypatch.setattr(worker, name, 4)
    plain, model = small_model(tie_embeddings=True), small_model(tie_embeddings=True)
    trainer, optimizer = trainer_for(model, shards=shards), nf.SGD(plain.parameters(), lr=0.1)
    for seed in range(3):
        batch = ragged_batch(seed)
        batch[2][1] = 0  # shards differ in real tokens, and one may have none
        loss, gradients = loss_and_gradients(plain, *batch)
        optimizer.step()
        assert trainer.loss(*batch) == pytest.approx(loss, abs=1e-12)
        assert trainer.step(*batch) == pytest.approx(loss, abs=1e-12)
        assert_allclose(gradients_of(model), gradients, atol=1e-12)
        assert_allclose(weights_of(model), weights_of(plain), atol=1e-12)


def test_dropout_follows_the_seed_the_step_and_the_models_mode():
    def losses(seed, training=True):
        model = small_model(dropout=0.3).train(training)
        trainer = nf.Trainer(model, nf.SGD(model.parameters(), lr=0.0), shards=2, seed=seed)
        return [trainer.step(*ragged_batch()) for _ in range(2)]

    assert losses(0) == losses(0)
    assert len({*losses(0), *losses(1)}) == 4
    assert len({*losses(0, training=False), *losses(1, training=False)}) == 1


def test_gradients_are_clipped():
    model = small_model()
    trainer_for(model, clip_norm=0.01).step(*ragged_batch())
    assert np.linalg.norm(gradients_of(model)) == pytest.approx(0.01)


def test_a_nan_changes_no_weight():
    model = small_model()
    model.output.bias.value[4] = np.nan
    before = weights_of(model)
    with pytest.raises(FloatingPointError, match="nan"):
        trainer_for(model).step(*ragged_batch())
    assert np.array_equal(weights_of(model), before, equal_nan=True)


def test_an_error_in_one_thread_reaches_the_caller_and_spoils_nothing():
    model, batch = small_model(), ragged_batch()
    trainer = trainer_for(model, shards=2)
    bad_source = batch[0].copy()
    bad_source[1, 0] = 99
    with pytest.raises(ValueError, match="99"):
        trainer.step(bad_source, *batch[1:])
    trainer.step(*batch)
    assert_allclose(gradients_of(model), loss_and_gradients(small_model(), *batch)[1], atol=1e-12)


def plain_step(model, optimizer, criterion, *batch):
    model.zero_grad()
    loss = criterion.forward(model.forward(*batch[:-1]), batch[-1])
    model.backward(criterion.backward())
    optimizer.step()
    return loss


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_changed_model_is_trained_as_by_a_plain_loop(change, when):
    plain, model = small_model(dropout=0.2), small_model(dropout=0.2)
    trainer = trainer_for(model, shards=2, seed=None)
    for each in (plain, model):
        CHANGES[change][0](each)
    trainer = trainer if when == "after" else trainer_for(model, shards=2, seed=None)
    trainer.optimizer, optimizer = (nf.SGD(each.parameters(), 0.1) for each in (model, plain))
    criterion = nf.CrossEntropy(0.1, ignore_id=0)
    for seed in range(2):
        batch = ragged_batch(seed)
        assert trainer.step(*batch) == plain_step(plain, optimizer, criterion, *batch)
    assert np.array_equal(model.eval().forward(*batch[:2]), plain.eval().forward(*batch[:2]))


@pytest.mark.parametrize(
    "change",
    [
        lambda m: setattr(m.encoder.layers[0].feed_forward.norm, "eps", 0.5),
        lambda m: setattr(m.output, "weight", m.target_input.embedding.weight),
        lambda m: m.source_input.positions.table.fill(1),
        lambda m: m.encoder.layers.reverse(),
    ],
    ids=["a setting", "a tie", "a table", "the order"],
)
def test_the_shards_follow_a_stock_model_that_changes(change):
    model, batch = small_model(), ragged_batch()
    trainer = nf.Trainer(model, nf.SGD([model.output.bias], 0.0), 0.1, shards=2)
    before = trainer.step(*batch)
    change(model)
    loss, gradients = trainer.step(*batch), gradients_of(model)
    assert trainer._spare and loss != before
    assert loss == pytest.approx(loss_and_gradients(model, *batch)[0], abs=1e-12)
    assert_allclose(gradients, gradients_of(model), atol=1e-12)


def test_a_classifier_with_state_ends_where_a_plain_loop_does():
    x, labels = np.random.default_rng(0).normal(size=(9, 4)), np.arange(9) % 3
    plain, model = classifier(), classifier()
    optimizer, criterion = nf.Adam(plain.parameters()), nf.CrossEntropy(ignore_id=None)
    trainer = nf.Trainer(model, nf.Adam(model.parameters()), seed=None)
    for _ in range(3):
        loss = trainer.step(x.tolist(), labels.tolist())
        assert loss == plain_step(plain, optimizer, criterion, x, labels)
    model.steps[2].eval()
    assert trainer.loss(x, labels) == criterion.forward(plain.eval().forward(x), labels)
    assert [step.training for step in model.steps] == [True, True, False, True]
    assert model.steps[1].kept.sizes == [9, 9, 9]


def test_a_loss_of_ones_own_with_a_parameter_and_options_for_the_model():
    class Weighted(nf.Layer):
        def __init__(self):
            self.weight = nf.Parameter(2.0)

        def forward(self, output, wanted):
            self.error = output - wanted
            return self.weight.value * np.sum(self.error**2)

        def backward(self, d_loss):
            self.weight.grad += np.sum(self.error**2)
            return d_loss * 2 * self.weight.value * self.error, None

    model, criterion = layers.Softmax(), Weighted()
    trainer = nf.Trainer(model, nf.SGD(criterion.parameters(), 0.5), criterion=criterion)
    batch, hide = (np.zeros((1, 2)), np.array([[0.0, 1.0]])), np.array([False, True])
    assert [trainer.step(*batch, hide=hide) for _ in range(3)] == [4, 2, 0]


@pytest.mark.parametrize("ignore_id", [None, 0, 5])
def test_the_shards_leave_out_what_the_loss_does(ignore_id):
    model, batch = small_model(), ragged_batch()
    loss = trainer_for(model, shards=2, ignore_id=ignore_id).step(*batch)
    plain, criterion = small_model(), nf.CrossEntropy(0.1, ignore_id=ignore_id)
    wanted = plain_step(plain, nf.SGD(plain.parameters(), 0.1), criterion, *batch)
    assert loss == pytest.approx(wanted, abs=1e-12)
    assert_allclose(weights_of(model), weights_of(plain), atol=1e-12)


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_model_has_the_plain_gradient_with_the_default_seed_too(change):
    plain, model, batch = small_model(), small_model(), ragged_batch()
    for each in (plain, model):
        CHANGES[change][0](each)
    loss, gradients = loss_and_gradients(plain, *batch)
    assert trainer_for(model, shards=2).step(*batch) == pytest.approx(loss, abs=1e-12)
    assert_allclose(gradients_of(model), gradients, atol=1e-12)


def test_the_default_seed_is_0_for_every_model():
    def loss(own_layer, **options):
        model = small_model(dropout=0.3)
        if own_layer:
            nf.swap_layers(model, layers.ReLU, type("Mine", (layers.ReLU,), {}))
        return trainer_for(model, **options).step(*ragged_batch())

    assert loss(False) == loss(False, seed=0) == loss(True) == loss(True, seed=0)


def test_a_loaded_model_trains_with_dropout_unless_its_user_chose_a_mode(tmp_path):
    nf.save(tmp_path / "model.npz", small_model(dropout=0.3))
    model, batch = nf.load(tmp_path / "model.npz").model, ragged_batch()
    trainer = nf.Trainer(model, nf.SGD(model.parameters(), 0.0), shards=2)
    assert trainer.step(*batch) != trainer.step(*batch) and not model.training
    with pytest.warns(UserWarning, match=r"model.train\(\)"):
        loss_and_gradients(model, *batch)
    model.eval()
    assert trainer.step(*batch) == trainer.step(*batch)


def test_each_layer_keeps_its_mode():
    model, batch = small_model(dropout=0.5), ragged_batch()
    for part in model.source_input, model.encoder, model.target_input, model.decoder:
        part.eval()
    plain, _ = loss_and_gradients(model, *batch)
    assert trainer_for(model, shards=2).step(*batch) == pytest.approx(plain, abs=1e-12)
    assert model.training and not model.encoder.training


def test_an_optimiser_may_hold_some_of_the_models_parameters_and_no_others():
    model = small_model()
    with pytest.raises(ValueError, match="not in this model.*astype"):
        nf.Trainer(model.astype(np.float32), nf.Adam(model.parameters()))
    before = model.state_dict()
    nf.Trainer(model, nf.Adam([model.output.bias])).step(*ragged_batch())
    moved = [name for name, value in model.state_dict().items() if (value != before[name]).any()]
    assert moved == ["output.bias"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"optimizer": nf.Adam}, r"nf.Adam\(model.parameters"),
        ({"criterion": np.square}, "forward.*backward"),
        ({"criterion": nf.CrossEntropy}, "forward.*backward"),
        ({"criterion": nf.CrossEntropy(), "ignore_id": None}, "default loss"),
    ],
)
def test_a_part_that_cannot_be_used_as_given_is_refused(options, message):
    model = classifier()
    with pytest.raises(ValueError, match=message):
        nf.Trainer(model, **{"optimizer": nf.Adam(model.parameters())} | options)


def test_a_loss_whose_gradient_would_be_broadcast_is_refused():
    class Averaged(nf.CrossEntropy):
        def backward(self):
            return super().backward().mean(axis=0)

    trainer = nf.Trainer(Tanh(), nf.Adam([]), criterion=Averaged())
    with pytest.raises(ValueError, match=r"\(2, 3\), not \(3,\)"):
        trainer.step(np.zeros((2, 3)), np.array([1, 2]))


def test_parameters_that_come_after_the_optimiser_are_refused():
    model = classifier()
    trainer = nf.Trainer(model, nf.Adam(model.parameters()))
    model.steps[2] = nf.LayerNorm(6)
    with pytest.raises(ValueError, match="new Parameters"):
        trainer.step(np.ones((2, 4)), np.array([1, 2]))


def test_a_seed_decides_the_masks_of_any_model():
    def loss(seed):
        model = classifier()
        trainer = nf.Trainer(model, nf.Adam(model.parameters()), seed=seed)
        return trainer.step(np.eye(4), np.array([1, 2, 1, 2]))

    assert loss(0) == loss(0) != loss(1)


def test_a_model_may_have_its_own_eval_and_an_optimiser_its_own_form():
    class Quiet(Tanh):
        def train(self, training=True):
            self.forward = np.tanh if training else np.zeros_like
            return super().train(training)

    model = Quiet()
    model.unused = nf.Parameter(1.0)
    optimizer = SimpleNamespace(parameters=dict(model.named_parameters()), step=lambda: None)
    assert nf.Trainer(model, optimizer).loss(np.eye(2), [1, 1]) == pytest.approx(np.log(2))
    assert model.forward is np.tanh
