import numpy as np
import pytest
from numpy.testing import assert_allclose

import numformer as nf
from numformer.training import worker
from tests.builders import gradients_of, loss_and_gradients, ragged_batch, small_model, weights_of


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
