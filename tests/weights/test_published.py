"""Published checkpoints, as the transformers library writes them: small random ones."""

import sys

import numpy as np
import pytest

import numformer as nf
from numformer.model.kinds import kind_of
from numformer.support.errors import InputError
from numformer.text.published import PublishedTokenizer
from tests.weights.checkpoints import (
    CHECKPOINTS,
    GPT,
    IDS,
    SCALED,
    SOURCE,
    edit,
    keep_in_float64,
    largest_difference,
    publish,
    publish_with_tokenizer,
    torch,
    transformers,
)

pytestmark = pytest.mark.extras
safetensors = pytest.importorskip("safetensors.torch")


@pytest.mark.parametrize("name", [name for name in CHECKPOINTS if name != "mixtral"])
def test_logits_and_every_gradient_match(name, tmp_path):
    theirs, ours = publish(tmp_path, name), nf.load_pretrained(tmp_path).model
    assert {parameter.value.dtype for parameter in ours.parameters()} == {np.dtype(np.float32)}
    if name in ("llama", "odd llama"):  # with their float32 norms and angles as they are
        assert largest_difference(theirs, ours.astype(np.float64)) < 1e-4
    ids = (SOURCE[:1], IDS[:1]) if "t5" in name else (IDS,)
    given = dict(zip(("input_ids", "decoder_input_ids"), map(torch.tensor, ids), strict=False))
    logits = ours.astype(np.float64).forward(*ids)
    np.testing.assert_allclose(logits, theirs(**given).logits.detach(), atol=1e-4)
    assert largest_difference(keep_in_float64(theirs), ours.astype(np.float64)) < 1e-9


@pytest.mark.parametrize(
    "name", ["gpt2", "odd llama", "llama 3", "qwen2", "qwen3", "mistral", "mixtral"]
)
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
    edit(tmp_path, rope_parameters=None, rope_scaling=None, rope_theta=50)
    assert_same_logits(theirs, tmp_path)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("llama", "model_type", "gemma"),
        ("llama", "rope_scaling", {"type": "linear", "factor": 2.0}),
        ("llama", "rope_parameters", {"rope_type": "llama3", "rope_theta": 5.0}),
        ("llama", "rope_parameters", {"rope_type": "default", "mrope_section": [1]}),
        ("llama", "tie_word_embeddings", "false"),
        ("qwen2", "use_sliding_window", True),
        ("qwen3", "layer_types", ["full_attention", "sliding_attention"]),
        ("qwen3", "rope_scaling", {"rope_type": "yarn", "factor": 4.0}),
        ("t5", "feed_forward_proj", "gated-silu"),
        ("t5", "dense_act_fn", "gelu"),
        ("t5", "pad_token_id", 3),
        ("gpt2", "is_causal", False),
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
    edit(tmp_path, **{setting: value})
    with pytest.raises(InputError, match=setting):
        nf.load_pretrained(tmp_path)


@pytest.mark.parametrize("value", [3, False, 0, None])
def test_an_unknown_setting_is_refused_whatever_its_value(value, tmp_path):
    publish(tmp_path, "gpt2")
    edit(tmp_path, logit_scale=value)
    with pytest.raises(InputError, match="logit_scale.*delete"):
        nf.load_pretrained(tmp_path)


def test_adapters_open_whatever_else_their_base_has_since_been_given(command, tmp_path):
    publish_with_tokenizer(tmp_path / "base", "gpt2", "bytes")
    (tmp_path / "text").write_text("the cat sat\n" * 50)
    assert command("train", "text", "--from=base", "--lora=2", "--steps=2", "--out=run")[0] == 0
    before = nf.load("run").generate("the", 9, seed=0)
    edit(tmp_path / "base", a_new_setting=1, attn_pdrop=None)
    edit(tmp_path / "base", "tokenizer_config", tokenizer_class="Unknown")
    assert nf.load("run").generate("the", 9, seed=0) == before


def test_the_older_name_for_rotary_settings_comes_first(tmp_path):
    publish(tmp_path, "llama")
    edit(tmp_path, rope_scaling={"rope_type": "default", "rope_theta": 3.0})
    assert_same_logits(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), tmp_path)
    assert nf.load_pretrained(tmp_path).model.config.rotary_base == 3


def test_llama_3_as_its_makers_wrote_it(tmp_path):
    theirs = publish(tmp_path, "llama 3")
    scaling = {name: value for name, value in SCALED.items() if name != "rope_theta"}
    edit(tmp_path, rope_parameters=None, rope_scaling=scaling, rope_theta=50.0)
    assert_same_logits(theirs, tmp_path)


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
    edit(tmp_path, n_embd=300_000)
    with pytest.raises(InputError, match="GB of memory"):
        nf.load_pretrained(tmp_path)


def test_what_is_no_whole_model_is_called_by_its_name(command, tmp_path):
    publish(folder := tmp_path / "model", "gpt2")
    edit_tensors(folder, lambda t: t | {NORM: t[NORM].to(torch.float8_e4m3fn)})
    assert "float8" in command("export", folder, "--out=out")[1]
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in command("export", folder, "--out=out")[1]
    (folder / "config.json").rename(folder / "adapter_config.json")
    assert "merge_and_unload" in command("generate", "--model", folder)[1]


def train_a_classifier(command, base, *flags):
    rows = [f"{'cat ' * n}{word}\t{label}" for n in range(9) for word, label in LABELLED]
    (base.parent / "table").write_text("\n".join(rows))
    status, said = command("train", "table", "--from", base, "--steps=1", "--out=run", *flags)
    assert status == 0, said
    return nf.load("run")


LABELLED = [("dog", "up"), ("sat", "down"), ("the", "level")]


def test_a_head_is_kept_whatever_the_order_of_its_labels(command, tmp_path):
    labels = {number: label for number, (_, label) in enumerate(LABELLED)}
    publish_with_tokenizer(tmp_path / "base", "classifier", "words", id2label=labels)
    tuned = train_a_classifier(command, tmp_path / "base", "--set=learning_rate=0")
    base = nf.load_pretrained("base")
    order = [base.labels.index(label) for label in tuned.labels]
    assert order == [1, 2, 0]
    np.testing.assert_allclose(tuned.model.forward(IDS), base.model.forward(IDS)[:, order], 1e-5)


@pytest.mark.parametrize(
    ("cls", "config"),
    [
        ("BertForTokenClassification", {"num_labels": 9}),
        ("BertForQuestionAnswering", {}),
        ("BertForSequenceClassification", {"num_labels": 1}),
        ("BertForSequenceClassification", {"problem_type": "multi_label_classification"}),
    ],
)
def test_a_head_for_another_task_can_only_be_replaced(cls, config, command, tmp_path):
    size = publish_with_tokenizer(tmp_path / "base", "bert", "words").config.vocab_size
    publish(tmp_path / "base", "bert", cls, config=config | {"vocab_size": size})
    with pytest.raises(InputError, match=f"its head, of a {cls}.*train --from"):
        nf.load_pretrained("base")
    assert len(train_a_classifier(command, tmp_path / "base", "--lora=2").labels) == 3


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
