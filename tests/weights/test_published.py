"""Published checkpoints, as the transformers library writes them: small random ones."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import numformer as nf
from numformer.model.kinds import kind_of
from numformer.support.errors import InputError
from numformer.text.published import PublishedTokenizer
from numformer.weights.published_names import our_layout, plain, their_name

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

IDS = np.random.default_rng(0).integers(0, 23, (3, 7))
IDS[0, 1] = 0  # which is no padding
HIDE = np.arange(7) >= np.array([[7], [4], [6]])
ENDS = {"bos_token_id": 22, "eos_token_id": 22, "pad_token_id": None, "vocab_size": 23}
GPT = {"n_embd": 12, "n_head": 3, "n_layer": 2, "n_positions": 16}
BERT = {"hidden_size": 12, "num_attention_heads": 3, "num_hidden_layers": 2}
BERT |= {"intermediate_size": 10, "max_position_embeddings": 16}
LLAMA = BERT | {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 4}
UNTIED = {"tie_word_embeddings": False}
CHECKPOINTS = {
    "gpt2": ("GPT2LMHeadModel", GPT),
    "odd gpt2": ("GPT2LMHeadModel", GPT | UNTIED | {"n_inner": 7, "activation_function": "gelu"}),
    "llama": ("LlamaForCausalLM", LLAMA | {"tie_word_embeddings": True, "rope_theta": 50.0}),
    "odd llama": ("LlamaForCausalLM", LLAMA | UNTIED | {"attention_bias": True, "mlp_bias": True}),
    "bert": ("BertForMaskedLM", BERT),
    "odd bert": ("BertForMaskedLM", BERT | UNTIED | {"hidden_act": "relu", "type_vocab_size": 3}),
    "classifier": ("BertForSequenceClassification", BERT | {"num_labels": 3}),
}


def publish(folder, name, cls=None, dtype=torch.float32, **saving):
    usual, settings = CHECKPOINTS[name]
    cls = getattr(transformers, cls or usual)
    torch.manual_seed(0)
    theirs = cls(cls.config_class(**settings, **ENDS)).eval()
    for parameter in theirs.parameters():
        parameter.data += 0.3 * torch.randn(parameter.shape)
    theirs.to(dtype).save_pretrained(folder, **saving)
    return theirs.double()


def keep_llama_in_float64(theirs):
    """The library works out Llama's norms and angles in float32, whatever the model's dtype."""

    def normalise(norm):
        return lambda x: (
            norm.weight * x * (x.square().mean(-1, True) + norm.variance_epsilon) ** -0.5
        )

    def angles(x, position_ids):
        width, base = theirs.config.head_dim, theirs.config.rope_parameters["rope_theta"]
        angle = position_ids[..., None] / base ** (torch.arange(0, width, 2).double() / width)
        return angle.repeat(1, 1, 2).cos(), angle.repeat(1, 1, 2).sin()

    for module in theirs.modules():
        if hasattr(module, "variance_epsilon"):
            module.forward = normalise(module)
    theirs.model.rotary_emb.forward = angles


def largest_difference(theirs, ours):
    """Over the logits and every gradient."""
    family, options, their_options = theirs.config.model_type, {"hide": HIDE}, {}
    if family == "bert":
        options["segment_ids"], their_options["token_type_ids"] = IDS % 2, torch.tensor(IDS % 2)
    wanted = theirs(torch.tensor(IDS), attention_mask=torch.tensor(~HIDE), **their_options).logits
    logits = ours.forward(IDS, **options)
    d_logits = np.random.default_rng(1).standard_normal(logits.shape)
    wanted.backward(torch.tensor(d_logits))
    ours.backward(d_logits)
    named = theirs.named_parameters(remove_duplicate=False)
    gradients = {plain(name): p.grad.numpy() for name, p in named if p.grad is not None}
    sizes = [p.numel() for p in theirs.parameters() if p.grad is not None]
    assert sum(sizes) == sum(p.value.size for p in ours.parameters())
    return max(
        np.abs(logits - wanted.detach().numpy()).max(),
        *(
            np.abs(
                our_layout(family, n, ours.config)(gradients[their_name(family, n)]) - p.grad
            ).max()
            for n, p in ours.named_parameters()
        ),
    )


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_logits_and_every_gradient_match(name, tmp_path):
    theirs, ours = publish(tmp_path, name), nf.load_pretrained(tmp_path).model
    assert {parameter.value.dtype for parameter in ours.parameters()} == {np.dtype(np.float32)}
    if "llama" in name:
        assert largest_difference(theirs, ours.astype(np.float64)) < 1e-4
        keep_llama_in_float64(theirs)
        theirs.zero_grad()
    assert largest_difference(theirs, ours.astype(np.float64)) < 1e-9


@pytest.mark.parametrize("name", ["gpt2", "odd llama"])
def test_greedy_ids_match_with_the_cache(name, tmp_path):
    theirs, ids = publish(tmp_path, name), IDS[:1, :3]
    model, cache = nf.load_pretrained(tmp_path).model, nf.Cache()
    for _ in range(12):
        token = model.forward(ids[:, cache.length :], cache=cache)[0, -1].argmax()
        assert token == theirs(torch.tensor(ids)).logits[0, -1].argmax()
        ids = np.append(ids, [[token]], axis=1)


def assert_same_logits(theirs, folder):
    wanted = theirs(torch.tensor(IDS))[0].detach()
    np.testing.assert_allclose(nf.load_pretrained(folder).model.forward(IDS), wanted, atol=1e-4)


def edit_tensors(folder, change):
    tensors = safetensors.load_file(folder / "model.safetensors")
    changed = {name: tensor.clone() for name, tensor in change(tensors).items()}
    safetensors.save_file(changed, folder / "model.safetensors")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_shards_in_bfloat16(tmp_path):
    theirs = publish(tmp_path, "gpt2", dtype=torch.bfloat16, max_shard_size="2KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert_same_logits(theirs, tmp_path)


def test_an_old_bert_with_both_of_its_heads(tmp_path):
    theirs = publish(tmp_path, "bert", "BertForPreTraining")
    old = {"Norm.weight": "Norm.gamma", "Norm.bias": "Norm.beta"}

    def renamed(name):
        return next((name.replace(now, then) for now, then in old.items() if now in name), name)

    edit_tensors(tmp_path, lambda tensors: {renamed(n): t for n, t in tensors.items()})
    assert_same_logits(theirs, tmp_path)


def test_rope_theta_in_its_old_place(tmp_path):
    theirs = publish(tmp_path, "llama")
    edit_config(tmp_path, rope_parameters=None, rope_scaling=None, rope_theta=50)
    assert_same_logits(theirs, tmp_path)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("llama", "model_type", "mistral"),
        ("llama", "rope_scaling", {"type": "linear", "factor": 2.0}),
        ("llama", "rope_parameters", {"rope_type": "llama3", "rope_theta": 5.0}),
        ("llama", "hidden_act", "gelu"),
        ("llama", "sliding_window", 4),
        ("gpt2", "scale_attn_weights", False),
        ("gpt2", "scale_attn_by_inverse_layer_idx", True),
        ("gpt2", "activation_function", "quick_gelu"),
        ("bert", "position_embedding_type", "relative_key"),
        ("bert", "is_decoder", True),
        ("classifier", "problem_type", "multi_label_classification"),
    ],
)
def test_a_setting_that_we_lack_is_refused_by_name(name, setting, value, tmp_path):
    publish(tmp_path, name)
    edit_config(tmp_path, **{setting: value})
    with pytest.raises(InputError, match=setting):
        nf.load_pretrained(tmp_path)


def test_an_unknown_setting_is_named(tmp_path):
    publish(tmp_path, "gpt2")
    edit_config(tmp_path, logit_scale=3)
    with pytest.warns(UserWarning, match="logit_scale"):
        nf.load_pretrained(tmp_path)


NORM = "transformer.ln_f.bias"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {n: t[n] for n in t if n != NORM}, "lacks.*ln_f.bias"),
        (lambda t: t | {"extra.weight": t[NORM]}, "extra.weight.*left over"),
        (lambda t: t | {NORM: t[NORM][:5]}, r"ln_f.bias.*\(5,\)"),
        (lambda t: t | {NORM: t[NORM] / 0}, "ln_f.bias.*not finite"),
        (lambda t: t | {NORM: t[NORM].to(torch.int8)}, "quantised"),
        (lambda t: t | {"lm_head.weight": 2 * t["transformer.wte.weight"]}, "lm_head.*differs"),
    ],
)
def test_tensors_that_do_not_fit_are_refused_by_name(change, message, tmp_path):
    publish(tmp_path, "gpt2")
    edit_tensors(tmp_path, change)
    with pytest.raises(InputError, match=message):
        nf.load_pretrained(tmp_path)


def test_pickles_cut_off_files_and_huge_models_are_refused(tmp_path):
    publish(tmp_path, "gpt2")
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged or cut off"):
        nf.load_pretrained(tmp_path)
    weights.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="pickle"):
        nf.load_pretrained(tmp_path)
    edit_config(tmp_path, n_embd=300_000)
    with pytest.raises(InputError, match="GB of memory"):
        nf.load_pretrained(tmp_path)


def test_a_failed_download_says_how_to_use_a_folder():
    with pytest.raises(InputError, match="into a folder"):
        nf.load_pretrained("nobody/nothing")  # conftest.py keeps the hub's client offline


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for the hub, which serves `hub.folder` and fails with `hub.status` otherwise."""

    def download(name, file):
        hub.asked.append(file)
        if (hub.folder / file).exists():
            return str(hub.folder / file)
        cause = OSError("no answer")
        cause.response = SimpleNamespace(status_code=hub.status)
        raise OSError("not in the cache") from cause

    hub = SimpleNamespace(folder=tmp_path / "served", status=404, asked=[])
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return hub


def test_a_file_that_the_hub_lacks_is_no_failure_but_a_lost_line_is(hub):
    publish(hub.folder, "gpt2", max_shard_size="4KB")
    assert nf.load_pretrained("owner/model").tokenizer is None
    hub.status = None
    with pytest.raises(InputError, match=r"model.safetensors could not be .*\(no answer\)"):
        nf.load_pretrained("owner/model")


@pytest.mark.parametrize(
    "name, wrong, fits",
    [
        ("gpt2", "translate", "generate"),
        ("bert", "generate", "train"),
        ("classifier", "generate", "classify"),
    ],
)
def test_the_wrong_command_is_refused_before_the_weights_come(name, wrong, fits, hub, command):
    publish(hub.folder, name)
    status, said = command(wrong, "Hi.", "--model", "owner/model")
    assert (status, hub.asked) == (1, ["config.json"])
    assert f"numformer {fits} " in said


@pytest.mark.parametrize("cls", ["BertModel", "BertForMaskedLM", "BertForPreTraining"])
@pytest.mark.parametrize("lora", [[], ["--lora", 2]])
def test_any_bert_can_be_tuned_to_classify(cls, lora, command, tmp_path):
    publish(tmp_path / "bert", "bert", cls)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", *"0123456789"]
    (tmp_path / "bert" / "vocab.txt").write_text("\n".join(words))
    rows = [f"{n // 10} {word} {n % 10}\t{word[0]}" for n in range(99) for word in ("good", "bad")]
    (tmp_path / "table").write_text("\n".join(rows))
    settings = ["--set=learning_rate=0.01", "--set=batch_tokens=80", "--epochs", 8]
    status, said = command("train", "table", "--from", "bert", "--out", "run", *lora, *settings)
    assert status == 0, said
    tuned = nf.load("run")
    assert kind_of(tuned.model) == "classifier"
    assert [label for label, _ in tuned.classify(["3 Good 3", "3 bad 3"])] == ["g", "b"]


def test_a_published_tokenizer_never_gives_half_a_character(command, tmp_path):
    from tokenizers import ByteLevelBPETokenizer

    folder, tokenizer = tmp_path / "gpt", ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["猫猫 犬犬 é"], vocab_size=262, show_progress=False)
    torch.manual_seed(0)
    config = transformers.GPT2Config(**GPT, vocab_size=262, bos_token_id=0, eos_token_id=None)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    status, said = command("generate", "猫 " * 20, "--model", folder, "--seed", 0)
    assert status == 0
    assert "sees only the last 16" in said
    assert "\ufffd" not in said
    writer = nf.load(folder)
    writer.save("copy.npz")
    assert nf.load("copy.npz").generate("犬", seed=1) == writer.generate("犬", seed=1) != ""


def test_a_tokenizers_library_that_does_not_fit_is_named(monkeypatch):
    monkeypatch.delattr("tokenizers.implementations")
    monkeypatch.setitem(sys.modules, "tokenizers.implementations", None)
    with pytest.raises(InputError, match="version that does not fit"):
        PublishedTokenizer("{}", None, [])
