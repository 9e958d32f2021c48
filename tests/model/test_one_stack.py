"""GPT, Llama and BERT: what may reach what, and that every short cut gives the plain answer."""

import sys
import traceback

import numpy as np
import pytest

import numformer as nf
from numformer import layers
from numformer.core import named_weights
from numformer.exercises.syllabus import answers
from numformer.model import Classifier, LanguageModel, MaskedModel, add_lora, merge_lora
from tests.builders import FAMILIES, gradients_of, one_stack_model

IDS = np.random.default_rng(0).integers(0, 13, (3, 75))
families = pytest.mark.parametrize("changes", FAMILIES.values(), ids=FAMILIES)


class RunningMean(layers.Identity):
    def forward(self, x):
        return x.cumsum(axis=1) / np.arange(1, x.shape[1] + 1)[:, None]


@families
def test_no_token_sees_a_later_one_and_id_0_is_no_padding(changes):
    model, other = one_stack_model(**changes), IDS.copy()
    other[:, 4] = np.where(IDS[:, 4] == 0, 1, 0)
    moved = np.abs(model.forward(IDS) - model.forward(other)).max(axis=(0, 2))
    assert not moved[:4].any()
    assert moved[4:].all()


@pytest.mark.parametrize("cls", [LanguageModel, MaskedModel, Classifier])
def test_hidden_ids_change_nothing_else(cls):
    model, hide = one_stack_model(cls), np.broadcast_to(np.arange(75) == 2, IDS.shape)
    one, other = (model.forward(ids, hide=hide) for ids in (IDS, np.where(hide, 12 - IDS, IDS)))
    np.testing.assert_array_equal(one, model.forward(IDS, hide=hide[:, None, None]))
    kept = ... if cls is Classifier else ~hide
    np.testing.assert_array_equal(one[kept], other[kept])
    with pytest.raises(ValueError, match="shape of the ids"):
        model.forward(IDS, hide=layers.look_ahead_mask(75))


@families
@pytest.mark.parametrize("gaps", [[0, 0, 0], [0, 3, 71]])
def test_cached_equals_plain(changes, gaps):
    model, cache = one_stack_model(**changes), nf.Cache()
    hide = np.arange(75) < np.array(gaps)[:, None]
    pieces = [slice(0, 69), slice(69, 70), slice(70, 71), slice(71, 75)]
    logits = np.hstack([model.forward(IDS[:, s], hide=hide[:, s], cache=cache) for s in pieces])
    for row, gap in enumerate(gaps):
        alone = model.forward(IDS[None, row, gap:])[0]
        np.testing.assert_allclose(logits[row, gap:], alone, atol=1e-9)


@pytest.mark.parametrize("cls", [LanguageModel, MaskedModel, Classifier])
def test_padding_on_the_left_changes_neither_outputs_nor_gradients(cls):
    found = []
    for gap in (0, 3):
        model, ids = one_stack_model(cls), IDS[:1, 3 - gap : 9]
        logits = model.forward(ids, hide=np.arange(ids.shape[1])[None] < gap)
        real, d_logits = ... if cls is Classifier else np.s_[:, gap:], np.zeros_like(logits)
        d_logits[real] = np.cos(logits[real])
        model.backward(d_logits)
        found.append(np.append(logits[real], gradients_of(model)))
    np.testing.assert_allclose(*found, atol=1e-10)


def test_a_cache_is_refused_where_it_would_give_a_wrong_answer():
    model, cache = one_stack_model(), nf.Cache()
    logits = model.forward(IDS, cache=cache)
    with pytest.raises(RuntimeError, match="has no backward"):
        model.backward(logits)
    with pytest.raises(ValueError, match="longer than max_length"):
        model.forward(IDS, cache=cache)
    with pytest.raises(ValueError, match="holds 3 text"):
        model.forward(IDS[:1, :1], cache=cache)
    with pytest.raises(ValueError, match="another model"):
        one_stack_model().forward(IDS[:, :1], cache=cache)
    assert cache.length == 75
    model.dropout = RunningMean()
    with pytest.raises(ValueError, match="RunningMean at `dropout` does not declare"):
        model.forward(IDS, cache=nf.Cache())


def test_the_block_of_the_exercise_computes_what_the_models_block_does():
    block, x = one_stack_model().blocks[0], np.random.default_rng(0).normal(size=(2, 5, 12))
    answer = answers.GPTBlock(12, 3, 10).astype(np.float64)
    answer.load_state_dict(block.state_dict())
    wanted = block.forward(x, hide=layers.look_ahead_mask(5))
    np.testing.assert_allclose(answer.forward(x), wanted, atol=1e-12)


def test_a_matrix_product_is_three_calls_below_the_model(monkeypatch):
    model, depths, forward = one_stack_model(), [], nf.Linear.forward

    def counted(self, x):
        callers = [frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe())]
        depths.append(callers.index(model))
        return forward(self, x)

    monkeypatch.setattr(nf.Linear, "forward", counted)
    model.forward(IDS)
    assert set(depths) == {3}


@families
def test_shards_give_the_plain_gradient(changes):
    model, criterion = one_stack_model(**changes), nf.CrossEntropy(ignore_id=None)
    loss = criterion.forward(model.forward(IDS[:, :-1]), IDS[:, 1:])
    model.backward(criterion.backward())
    wanted, extra = gradients_of(model), model.total_extra_loss()
    trainer = nf.Trainer(model, nf.SGD(model.parameters(), 0.0), ignore_id=None, shards=2)
    assert trainer.step(IDS[:, :-1], IDS[:, 1:]) == pytest.approx(loss + extra, abs=1e-12)
    np.testing.assert_allclose(gradients_of(model), wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("cls", "changes"), [(LanguageModel, {}), (LanguageModel, FAMILIES["llama"]), (Classifier, {})]
)
def test_adapters_alone_learn_and_merging_changes_no_output(cls, changes, tmp_path):
    model = one_stack_model(cls, **changes)
    names, before = list(model.state_dict()), model.forward(IDS)
    add_lora(model, 2, rng=0)
    np.testing.assert_array_equal(model.forward(IDS), before)
    assert all(
        n.endswith(("up.weight", "down.weight")) or "." not in n[8:]
        for n, _ in model.named_parameters()
    )
    frozen = {w: w.value.copy() for _, w in named_weights(model) if w.frozen}
    trainer = nf.Trainer(model, nf.Adam(model.parameters(), 0.01), ignore_id=None)
    targets = IDS[:, 0] % 2 if cls is Classifier else IDS[::-1]
    losses = [trainer.step(IDS, targets) for _ in range(5)]
    assert losses[-1] < losses[0]
    assert all(np.array_equal(weight.value, old) for weight, old in frozen.items())

    after = model.forward(IDS)
    nf.save(tmp_path / "whole.npz", model)
    np.testing.assert_array_equal(nf.load(tmp_path / "whole.npz").model.forward(IDS), after)
    merge_lora(model)
    assert len(model.parameters()) == len(names)
    assert list(model.state_dict()) == names
    np.testing.assert_allclose(model.forward(IDS), after, atol=1e-10)


def test_a_file_names_a_layer_of_ones_own(tmp_path):
    model, built = one_stack_model(), one_stack_model()
    model.dropout, model.embedding.weight.value[3] = RunningMean(), 7
    nf.save(tmp_path / "own.npz", model)
    with pytest.raises(ValueError, match="RunningMean at dropout"):
        nf.load(tmp_path / "own.npz")
    built.dropout = RunningMean()
    nf.load(tmp_path / "own.npz", model=built)
    np.testing.assert_array_equal(built.forward(IDS), model.forward(IDS))


@pytest.mark.parametrize("name", ["gpt", "llama"])
def test_the_size_is_known_before_building(name):
    model = one_stack_model(**FAMILIES[name])
    matrices = [p.value.size for p in model.parameters() if p.value.ndim == 2]
    assert model.config.num_matrix_weights == sum(matrices)
