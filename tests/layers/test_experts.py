"""MixtureOfExperts: its values, its balancing loss, and its place in a language model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import numformer as nf
from numformer.layers import ClippedPolicyLoss, DPOLoss, FeedForward, MixtureOfExperts
from numformer.model import BertConfig, LanguageModel, LanguageModelConfig, add_lora, merge_lora
from numformer.model.balancing import mixtures_in
from numformer.training.answers import DPOTrainer, GRPOTrainer
from numformer.training.shards import Shards

IDS = np.random.default_rng(0).integers(11, size=(5, 8))
PADDING = np.arange(7) >= np.array([[7], [3], [5], [7], [1]])
TARGETS = np.where(PADDING, -1, IDS[:, 1:])


def mixture(experts=5, top_k=2, **options):
    return MixtureOfExperts(4, 3, experts, top_k, rng=0, **options).astype(np.float64)


def model_with(**choices):
    sizes = {"vocab_size": 11, "d_model": 6, "num_heads": 2, "d_ff": 5, "num_layers": 2}
    sizes |= {"dropout": 0, "embedding_dropout": 0, "attention_dropout": 0, "max_length": 16}
    config = LanguageModelConfig(**sizes | {"num_experts": 4, "balance": 0.5} | choices)
    return LanguageModel(config, 0).astype(np.float64)


def gradient(model):
    return np.concatenate([parameter.grad.ravel() for parameter in model.parameters()])


def by_hand(model):
    criterion = nf.CrossEntropy(ignore_id=-1)
    loss = criterion.forward(model.forward(IDS[:, :-1], hide=PADDING), TARGETS)
    model.backward(criterion.backward())
    return loss + model.total_extra_loss()


@given(st.integers(1, 6), st.integers(1, 6), st.lists(st.integers(1, 3), max_size=3))
def test_each_token_gets_the_mix_of_its_own_best_experts(experts, top_k, shape):
    layer = mixture(experts, top_k := min(top_k, experts))
    x = np.random.default_rng(1).normal(size=(*shape, 4))
    y = layer.forward(x)
    assert layer.backward(y).shape == x.shape and layer.usage.sum() == pytest.approx(top_k)
    for row, found in zip(x.reshape(-1, 4), y.reshape(-1, 4), strict=True):
        exps = np.exp(row @ layer.router.weight.value)
        best = np.argsort(exps)[-top_k:]
        total = exps[best].sum() if top_k > 1 else exps.sum()
        wanted = sum(exps[e] / total * layer.experts[e].forward(row) for e in best)
        np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.extras
@pytest.mark.parametrize(("top_k", "renormalize"), [(1, False), (1, True), (2, False), (3, True)])
def test_the_output_and_every_gradient_match_autograd(top_k, renormalize):
    torch = pytest.importorskip("torch")
    layer = mixture(9, top_k, renormalize=renormalize, balance=0.3)
    x, d_y = np.random.default_rng(2).normal(size=(2, 2, 3, 4))
    hide = np.array([[False, False, False], [False, True, True]])
    y, d_x = layer.forward(x, hide=hide), layer.backward(d_y)

    named = {"x": x} | {name: weight.value for name, weight in layer.named_parameters()}
    t = {name: torch.tensor(value, requires_grad=True) for name, value in named.items()}
    probs = (t["x"] @ t["router.weight"]).softmax(-1)
    chosen = probs >= probs.topk(top_k).values[..., -1:]
    gates = probs * chosen / ((probs * chosen).sum(-1, True) if renormalize else 1)
    wanted = 0
    for e in range(9):
        gate, expand, contract = (
            t[f"experts.{e}.{name}.weight"] for name in ("gate", "expand", "contract")
        )
        inner = torch.nn.functional.silu(t["x"] @ gate) * (t["x"] @ expand)
        wanted = wanted + gates[..., e, None] * (inner @ contract)
    extra = 0.3 * 9 * chosen[~hide].double().mean(0) @ probs[~hide].mean(0)
    ((wanted * torch.tensor(d_y)).sum() + extra).backward()

    assert not chosen.any(dim=(0, 1)).all() or top_k > 1  # some expert got no token
    assert abs(layer.extra_loss - extra.item()) < 1e-12
    np.testing.assert_allclose(y, wanted.detach(), atol=1e-12)
    for name, found in [("x", d_x), *((n, p.grad) for n, p in layer.named_parameters())]:
        np.testing.assert_allclose(found, t[name].grad, atol=1e-12)


def test_an_expert_runs_once_on_its_own_rows_or_not_at_all():
    layer, x = mixture(9, 1), np.random.default_rng(3).normal(size=(6, 4))
    with nf.record(layer) as calls:
        layer.backward(layer.forward(x))
    rows = [len(call.inputs[0]) for call in calls.history if call.layer in layer.experts]
    assert rows == [round(6 * share) for share in layer.usage if share] and len(rows) < 9


def test_a_tie_goes_to_the_first_and_then_the_balancing_loss_is_balance_times_top_k():
    layer = mixture(balance=0.1)
    layer.forward(np.zeros((3, 4)))
    assert layer.usage.tolist() == [1, 1, 0, 0, 0] and layer.extra_loss == pytest.approx(0.2)


@pytest.mark.parametrize(("renormalize", "learns"), [(True, False), (False, True), (None, True)])
def test_a_lone_gate_teaches_the_router_unless_it_is_renormalised(renormalize, learns):
    layer = mixture(top_k=1, balance=0, renormalize=renormalize)
    layer.backward(layer.forward(np.random.default_rng(4).normal(size=(6, 4))))
    assert layer.router.weight.grad.any() == learns


def test_other_experts_and_float32_and_nothing_but_padding():
    layer = MixtureOfExperts(4, 3, 3, 2, expert=FeedForward, rng=0)
    x = np.random.default_rng(5).standard_normal((2, 4), np.float32)
    y = layer.forward(x, hide=np.ones(2, bool))
    assert y.dtype == layer.backward(y).dtype == np.float32 and layer.extra_loss == 0


def test_a_pass_in_forward_only_leaves_the_pending_gradient_alone():
    x, other = np.random.default_rng(6).normal(size=(2, 6, 4))
    first, second = mixture(balance=1), mixture(balance=1)
    first.forward(x), second.forward(x)
    with nf.forward_only():
        second.forward(other)
    assert (second.extra_loss, *second.usage) == (first.extra_loss, *first.usage)
    np.testing.assert_array_equal(first.backward(x), second.backward(x))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mixture(2, 3), "top_k=3 is more than num_experts=2"),
        (lambda: mixture(0, 0), "num_experts must be"),
        (lambda: mixture(renormalize="false"), "renormalize must be True"),
        (lambda: mixture(balance=-1), "balance must be"),
        (lambda: mixture().forward(np.ones((2, 3, 4)), hide=np.ones(3, bool)), "for each token"),
        (lambda: mixture().forward(np.ones((3, 4)), hide=np.ones(3)), "boolean"),
        (lambda: model_with(num_experts=1), "top_k=2 is more"),
        (lambda: BertConfig(vocab_size=5, num_experts=4), "only for a language model"),
    ],
)
def test_bad_settings_are_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("pooled", [False, True])
def test_padding_on_either_side_is_left_out_of_the_balancing_loss(pooled):
    model, losses = model_with(pool_balance=pooled), []
    for left, right in [(0, 0), (3, 0), (0, 2)]:
        widths = [(0, 0), (left, right)]
        model.forward(np.pad(IDS, widths), hide=np.pad(IDS < 0, widths, constant_values=True))
        losses.append(model.total_extra_loss())
    assert losses == pytest.approx([losses[0]] * 3, abs=1e-12)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("shards", [1, 2, 5])
def test_the_gradient_does_not_depend_on_the_threads(shards, recompute, pooled, monkeypatch):
    plain, model = model_with(pool_balance=pooled), model_with(pool_balance=pooled)
    wanted = by_hand(plain)
    model.forward(IDS)  # which no backward follows
    options = {"shards": shards, "ignore_id": -1, "recompute": recompute}
    trainer = nf.Trainer(model, nf.SGD(model.parameters(), 0.0), **options)
    monkeypatch.delattr(nf.Trainer, "_forward")  # so that it cannot take the plain way
    for run in (trainer.step, trainer.step, trainer.loss):
        assert run(IDS[:, :-1], TARGETS) == pytest.approx(wanted, abs=1e-12)
        assert trainer.extra_loss == pytest.approx(plain.total_extra_loss(), abs=1e-12)
        assert model.total_extra_loss() == pytest.approx(trainer.extra_loss, abs=1e-12)
        np.testing.assert_allclose(gradient(model), gradient(plain), atol=1e-12)
    for ours, theirs in zip(mixtures_in(model), mixtures_in(plain), strict=True):
        np.testing.assert_allclose(ours.usage, theirs.usage)


@pytest.mark.parametrize("options", [{}, {"hide": PADDING}])
def test_the_plain_way_gives_that_gradient_too(options, monkeypatch):
    plain, model = model_with(), model_with()
    monkeypatch.delattr(Shards, "learn")
    trainer = nf.Trainer(model, nf.SGD(model.parameters(), 0.0), ignore_id=-1, seed=None)
    assert trainer.step(IDS[:, :-1], TARGETS, **options) == pytest.approx(by_hand(plain))
    np.testing.assert_allclose(gradient(model), gradient(plain), atol=1e-12)


def test_a_subclass_is_checked_and_trained_like_the_layer():
    class Mine(MixtureOfExperts):
        pass

    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    assert nf.check_gradients(Mine(4, 3, 2, 2, rng=0), x).passed
    plain, model = model_with(pool_balance=True), model_with(pool_balance=True)
    nf.swap_layers(model, MixtureOfExperts, Mine)
    trainer = nf.Trainer(model, nf.SGD(model.parameters(), 0.0), ignore_id=-1, shards=2)
    wanted = by_hand(plain)
    for run in (trainer.loss, trainer.step):
        assert run(IDS[:, :-1], TARGETS) == pytest.approx(wanted, abs=1e-12)
    np.testing.assert_allclose(gradient(model), gradient(plain), atol=1e-12)


def test_an_error_in_one_shard_leaves_the_model_whole():
    model = model_with()
    trainer, output = nf.Trainer(model, nf.SGD(model.parameters(), 0.0), shards=2), model.output
    bad = np.where(np.arange(5)[:, None] == 1, 99, IDS)
    with pytest.raises(ValueError, match="outside the vocabulary") as kept:
        trainer.step(bad, IDS)
    assert kept.value and model.output is output


@pytest.mark.parametrize("task", ["dpo", "grpo"])
def test_preferences_and_rewards_balance_the_experts_whatever_the_threads(task):
    answer = (np.arange(8) > 1) & (np.arange(8) < np.array([[8], [4], [6], [5]]))
    found = []
    for shards, width, balance in [(1, 8, 0.5), (2, 10, 0.5), (1, 8, 0)]:
        ids, scored = (np.pad(array, [(0, 0), (0, width - 8)]) for array in (IDS[:4], answer))
        model = model_with(balance=balance)
        optimizer = nf.SGD(model.parameters(), 0.0)
        if task == "dpo":
            trainer = DPOTrainer(model, optimizer, criterion=DPOLoss(), shards=shards)
            trainer.step(ids.reshape(2, 2, -1), scored.reshape(2, 2, -1), np.zeros((2, 2)))
        else:
            trainer = GRPOTrainer(model, optimizer, criterion=ClippedPolicyLoss(), shards=shards)
            trainer.step(ids, scored, -2.4 * scored, -2.4 * scored, np.arange(4.0))
        found.append(gradient(model))
    np.testing.assert_allclose(found[1], found[0], atol=1e-12)
    assert np.abs(found[2] - found[0]).max() > 1e-3


def test_adapters_learn_and_merge_and_the_model_is_saved(tmp_path):
    model = model_with(pool_balance=True)
    add_lora(model, 2, rng=0)
    trainer = nf.Trainer(model, nf.Adam(model.parameters(), 0.02), shards=2)
    losses = [trainer.step(IDS[:, :-1], IDS[:, 1:]) for _ in range(10)]
    assert losses[-1] < losses[0] - 0.1
    wanted = model.forward(IDS)
    for _ in ("with adapters", "merged"):
        nf.save(tmp_path / "model.npz", model)
        loaded = nf.load(tmp_path / "model.npz").model
        np.testing.assert_allclose(loaded.forward(IDS), wanted, atol=1e-5)
        assert loaded.total_extra_loss() == pytest.approx(model.total_extra_loss(), rel=1e-5)
        merge_lora(model)
