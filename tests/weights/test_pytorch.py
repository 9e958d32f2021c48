"""Equal to TensorFlow and PyTorch: against stored values, and against PyTorch if installed."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import numformer as nf
from numformer.interop import load_torch_state, torch_state
from tests.builders import DATA, loss_and_gradients, ragged_batch, small_model
from tests.own_layers import CHANGES

TORCH_FILES = ["torch_pre_norm_tied", "torch_learned_positions"]


def assert_same(ours, theirs):
    assert_allclose(ours, theirs, rtol=0, atol=1e-9, equal_nan=False)


def open_reference(name):
    with np.load(DATA / f"{name}.npz") as file:
        values = dict(file)
    config = nf.TransformerConfig(**json.loads(values["config"].item()))
    model = nf.Transformer(config, rng=0).astype(np.float64)
    load_torch_state(model, group(values, "weights/"))
    batch = [values[key] for key in ("source_ids", "decoder_input_ids", "target_ids")]
    return values, model, batch


def group(values, prefix):
    return {key.removeprefix(prefix): values[key] for key in values if key.startswith(prefix)}


@pytest.mark.parametrize("name", ["tensorflow_post_norm", *TORCH_FILES])
def test_logits_loss_and_gradients(name):
    values, model, batch = open_reference(name)
    real = batch[2] != 0
    assert_same(model.forward(*batch[:2])[real], values["logits"][real])
    assert_same(loss_and_gradients(model, *batch, values["label_smoothing"])[0], values["loss"])
    ours, theirs = torch_state(model, gradients=True), group(values, "gradients/")
    assert ours.keys() == theirs.keys()
    for key in theirs:
        assert_same(ours[key], theirs[key])


def test_attention_weights():
    values, model, batch = open_reference("tensorflow_post_norm")
    model.forward(*batch[:2])
    for kind, key in [("decoder", "last_self_attention"), ("cross", "last_cross_attention")]:
        ours, theirs = model.attention_weights()[kind][-1], values[key]
        assert_same(ours.swapaxes(1, 2)[batch[2] != 0], theirs.swapaxes(1, 2)[batch[2] != 0])


@pytest.mark.parametrize("name", TORCH_FILES)
@pytest.mark.parametrize("shards", [1, 2])
def test_twenty_adam_steps(name, shards):
    values, model, batch = open_reference(name)
    optimizer = nf.Adam(model.parameters(), lr=3e-3, betas=(0.9, 0.98), eps=1e-9)
    trainer = nf.Trainer(model, optimizer, values["label_smoothing"], shards=shards)
    assert_same([trainer.step(*batch) for _ in range(20)], values["adam_losses"])


def test_weights_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="ties its embeddings"):
        load_torch_state(small_model(tie_embeddings=True), torch_state(small_model()))
    with pytest.raises(ValueError, match="final_norm=True and norm_eps=1e-5"):
        load_torch_state(small_model(), torch_state(small_model(final_norm=True)))


def test_layers_that_pytorch_lacks_are_named():
    model = small_model()
    nf.swap_layers(model, nf.layers.PostNorm, nf.layers.PreNorm)
    with pytest.warns(UserWarning, match="PreNorm at encoder"):
        torch_state(model)
    CHANGES["another activation"][0](model)
    with pytest.warns(UserWarning, match="Tanh"):
        assert torch_state(model).keys() == torch_state(small_model()).keys()
    CHANGES["state"][0](model)
    with pytest.raises(ValueError, match="decoder.norm.shift.*Centre"):
        torch_state(model)


@pytest.mark.extras
@pytest.mark.parametrize("direction", ["to torch", "from torch"])
@pytest.mark.parametrize(
    "choices",
    [{}, {"norm": "pre", "tie_embeddings": True}, {"positions": "learned", "final_norm": True}],
)
def test_live_pytorch(direction, choices):
    torch = pytest.importorskip("torch", reason="needs the torch extra")
    from benchmarks.torch_model import TorchTransformer

    torch.manual_seed(0)
    ours, batch = small_model(d_model=15, **choices), ragged_batch()
    theirs, tensors = TorchTransformer(ours.config).double(), list(map(torch.from_numpy, batch))
    if direction == "to torch":
        theirs.load_state_dict({k: torch.from_numpy(v) for k, v in torch_state(ours).items()})
    else:
        load_torch_state(ours, theirs.state_dict())

    attention, calls = theirs.decoder.layers[-1].multihead_attn, []
    hook = attention.register_forward_pre_hook(
        lambda _, *call: calls.append(call), with_kwargs=True
    )
    real = batch[2] != 0
    assert_same(ours.forward(*batch[:2])[real], theirs(*tensors[:2]).detach().numpy()[real])
    hook.remove()
    ((inputs, options),) = calls
    _, weights = attention(
        *inputs, **options | {"need_weights": True, "average_attn_weights": False}
    )
    our_weights = ours.attention_weights()["cross"][-1]
    assert_same(our_weights.swapaxes(1, 2)[real], weights.detach().numpy().swapaxes(1, 2)[real])

    adam = {"lr": 3e-3, "betas": (0.9, 0.98), "eps": 1e-9, "weight_decay": 0.1}
    our_optimizer = nf.Adam(ours.parameters(), **adam)
    their_optimizer = torch.optim.AdamW(theirs.parameters(), **adam)
    for step in range(20):
        their_optimizer.zero_grad()
        their_loss = theirs.loss(*tensors, label_smoothing=0.1)
        their_loss.backward()
        assert_same(loss_and_gradients(ours, *batch)[0], their_loss.item())
        if step == 0:
            their_parameters = dict(theirs.named_parameters(remove_duplicate=False))
            for name, gradient in torch_state(ours, gradients=True).items():
                assert_same(gradient, their_parameters[name].grad.numpy())
        our_optimizer.step()
        their_optimizer.step()
