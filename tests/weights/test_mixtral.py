"""Windows and experts, to and from the transformers library."""

import json

import numpy as np
import pytest

import numformer as nf
from numformer.support.errors import InputError
from tests.weights.checkpoints import (
    HIDE,
    IDS,
    assert_same_ids,
    edit,
    keep_in_float64,
    publish,
    publish_with_tokenizer,
    torch,
    transformers,
)

pytestmark = pytest.mark.extras


@pytest.mark.parametrize("top_k", [1, 2])
@pytest.mark.parametrize("hide", [HIDE, HIDE[:, ::-1], HIDE & False])
def test_mixtrals_logits_balancing_loss_and_gradients_match(top_k, hide, tmp_path, monkeypatch):
    theirs = publish(tmp_path / "a", "mixtral", config={"num_experts_per_tok": top_k})
    ours = nf.load_pretrained(tmp_path / "a").model.astype(np.float64)
    logits = ours.forward(IDS, hide=hide)
    d_logits = np.random.default_rng(1).normal(size=logits.shape) * ~hide[..., None]
    ours.backward(d_logits)

    with monkeypatch.context() as patch:  # their router is in float32, whatever the model's dtype
        patch.setattr(torch, "float32", torch.float64)
        patch.setattr(torch.Tensor, "float", torch.Tensor.double)
        given = torch.tensor(IDS), torch.tensor(~hide)
        result = keep_in_float64(theirs)(*given, output_router_logits=True)
    extra = theirs.config.router_aux_loss_coef * result.aux_loss
    ((result.logits * torch.tensor(d_logits)).sum() + extra).backward()
    np.testing.assert_allclose(logits[~hide], result.logits.detach()[~hide], rtol=0, atol=1e-9)
    assert abs(ours.total_extra_loss() - extra.item()) < 1e-9

    for parameter in theirs.parameters():  # a checkpoint of gradients comes back in our layout
        parameter.data = parameter.grad
    theirs.save_pretrained(tmp_path / "b")
    wanted = nf.load_pretrained(tmp_path / "b").model.parameters()
    for found, gradient in zip(ours.parameters(), wanted, strict=True):
        np.testing.assert_allclose(found.grad, gradient.value, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["mistral", "mixtral"])
def test_settings_that_are_left_out_get_their_defaults(name, tmp_path):
    publish(tmp_path, name)
    settings = json.loads((tmp_path / "config.json").read_bytes())
    for setting in ("sliding_window", "rope_parameters", "rms_norm_eps", "router_aux_loss_coef"):
        settings.pop(setting, None)
    (tmp_path / "config.json").write_text(json.dumps(settings))
    ours, theirs = nf.load_pretrained(tmp_path).model.config, transformers.AutoConfig
    theirs = theirs.from_pretrained(tmp_path)
    assert (ours.window, ours.norm_eps) == (theirs.sliding_window, theirs.rms_norm_eps)
    assert ours.rotary_base == theirs.rope_parameters["rope_theta"]
    assert name == "mistral" or ours.balance == theirs.router_aux_loss_coef


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("mixtral", "router_jitter_noise", 0.1),
        ("mixtral", "layer_types", ["full_attention"] * 2),
        ("mistral", "layer_types", ["linear_attention"] * 2),
        ("mistral", "layer_types", ["sliding_attention"]),
        ("mistral", "sliding_window", "4096"),
    ],
)
def test_a_setting_that_we_lack_is_refused_by_name(name, setting, value, tmp_path):
    publish(tmp_path, name)
    edit(tmp_path, **{setting: value})
    with pytest.raises(InputError, match=setting):
        nf.load_pretrained(tmp_path)


def test_mistrals_tokenizer_is_its_file_whatever_class_is_named(tmp_path):
    publish_with_tokenizer(tmp_path, "mistral", "pieces")
    edit(tmp_path, "tokenizer_config", tokenizer_class="LlamaTokenizer", legacy=True)
    assert_same_ids(nf.load_pretrained(tmp_path).tokenizer, tmp_path)


def test_adapters_on_a_mixtral_with_no_window_open_again(command, tmp_path):
    publish_with_tokenizer(tmp_path / "base", "mixtral", "bytes", sliding_window=None)
    (tmp_path / "text").write_text("the cat sat\n" * 50)
    options = "--from=base", "--lora=2", "--set=balance=0.1", "--steps=2", "--out=run"
    assert command("train", "text", *options)[0] == 0
    config = nf.load("run").model.config
    assert (config.window, config.balance, config.pool_balance) == (None, 0.1, True)


@pytest.mark.parametrize(
    ("settings", "outcome"),
    [
        ("window=3", "MistralForCausalLM"),
        ("window=3 layer_types=full,window", "MinistralForCausalLM"),
        ("num_experts=3 window=3", "MixtralForCausalLM"),
        ("num_experts=3 top_k=1", "renormalize"),
        ("num_experts=3 window=3 layer_types=full,window", "layer_types=full,window"),
        ("layer_types=delta,full", "delta layers"),
    ],
)
def test_a_trained_model_is_exported_or_refused(settings, outcome, command, tmp_path):
    (tmp_path / "text").write_text("the cat sat on the mat\n" * 50)
    options = [f"--set={setting}" for setting in settings.split()]
    assert command("train", "text", "--task=generate", "--steps=4", "--out=run", *options)[0] == 0
    status, said = command("export", "run", "--out=out")
    assert outcome in said and bool(status) != outcome.endswith("LM")
    if not status:
        theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out")
        wanted = nf.load("run").model.forward(IDS)
        np.testing.assert_allclose(theirs(torch.tensor(IDS)).logits.detach(), wanted, atol=1e-4)
        np.testing.assert_allclose(nf.load_pretrained("out").model.forward(IDS), wanted, atol=1e-5)
