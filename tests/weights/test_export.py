"""`numformer export`: the transformers library opens the folder, and computes the same."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import numformer as nf
from numformer.cli.library_checks import LLAMA
from numformer.model import T5, LanguageModel, LanguageModelConfig, T5Config
from numformer.tasks.classification.classifier import TextClassifier
from numformer.tasks.loading import PACKAGED_MODEL
from numformer.text import RunningTextTokenizer, Tokenizer
from numformer.weights.published.tokenizer_export import as_published
from tests.builders import ROOT, weights_of
from tests.weights.checkpoints import (
    CHECKPOINTS,
    IDS,
    TEXTS,
    edit,
    keep_in_float64,
    largest_difference,
    publish,
    publish_with_tokenizer,
    torch,
    transformers,
)

pytestmark = pytest.mark.extras
SMALL = LanguageModelConfig(vocab_size=23, d_model=8, num_heads=2, d_ff=6, num_layers=1)
TEXT = "".join(f"The cat {n} sat on the mat.\n" for n in range(40))


def exported(command, model, out="out"):
    status, said = command("export", model, "--out", out)
    assert status == 0, said
    config = transformers.AutoConfig.from_pretrained(out)
    cls = getattr(transformers, config.architectures[0])
    theirs, report = cls.from_pretrained(out, output_loading_info=True)
    assert not any(report.values()), report
    return theirs


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_there_and_back(name, command, tmp_path):
    first = publish(tmp_path / "first", name, dtype=torch.float64)
    ours = nf.load_pretrained("first").model
    nf.save("file.npz", ours)
    theirs = exported(command, "file.npz")
    assert type(theirs) is type(first)
    for key, tensor in theirs.state_dict().items():
        assert key == "cls.predictions.bias" or torch.equal(tensor, first.state_dict()[key]), key
    again = nf.load_pretrained("out").model
    np.testing.assert_equal(again.state_dict(), ours.state_dict())
    if name != "mixtral":  # whose gradients are compared in test_mixtral.py
        assert largest_difference(keep_in_float64(theirs), again) < 1e-9


@pytest.mark.parametrize(("name", "flags"), [("qwen3", ["--lora=2"]), ("gpt2", [])])
def test_a_tuned_run_keeps_its_chat_template(name, flags, command, tmp_path):
    publish_with_tokenizer(tmp_path / "base", name, "bytes")
    template = "{% for m in messages %}{{ m.content }}é{{ eos_token }}{% endfor %}"
    edit(tmp_path / "base", "tokenizer_config", chat_template=template)
    Path("text").write_text(TEXT)
    flags = [*flags, "--steps=5", "--set=learning_rate=0.01"]
    assert command("train", "text", "--from=base", "--out=run", *flags)[0] == 0
    logits = exported(command, "run")(torch.tensor(IDS)).logits.detach()
    np.testing.assert_allclose(logits, nf.load("run").model.forward(IDS), atol=1e-4)
    assert not np.allclose(logits, nf.load("base").model.forward(IDS), atol=1e-2)
    chat = transformers.AutoTokenizer.from_pretrained("out").apply_chat_template
    assert chat([{"role": "user", "content": "Hi"}], tokenize=False) == "Hié<|endoftext|>"


def test_a_language_model_from_scratch_and_the_manuals_next_step(command):
    Path("book.txt").write_text(TEXT * 3)
    flags = ["--steps=9", "--set=merges=20", "--set=dropout=0.1", "--out=run"]
    assert command("train", "book.txt", "--task=generate", *flags)[0] == 0
    assert "Left out: dropout=0.1" in command("export", "run", "--out=other")[1]
    theirs, ours = exported(command, "run", "my-model"), nf.load("run")
    tokenizer = transformers.AutoTokenizer.from_pretrained("my-model")
    for text in TEXTS[1:]:
        ids = tokenizer(text).input_ids
        assert ids == ours._encode(text)
    prompt = tokenizer("The cat", return_tensors="pt").input_ids
    written = tokenizer.decode(theirs.generate(prompt, max_new_tokens=9)[0])
    assert written == "The cat" + ours.generate("The cat", 9, temperature=0)

    page = (ROOT / "docs" / "published-models.md").read_text(encoding="utf-8")
    code = page.partition("### Go on")[2].split("```")[1].partition("\n")[2]
    exec(code.replace('"cuda"', '"cpu"'), {})
    assert not np.allclose(nf.load("my-model").model.forward(IDS), ours.model.forward(IDS))


def test_a_classifier_from_scratch(command):
    Path("table").write_text("".join(f"a {n} {w}\t{w}\n" for n in range(9) for w in ("up", "down")))
    train = ["train", "table", "--task=classify", "--steps=9"]
    assert command(*train, "--out=rotary")[0] == 0
    assert "positions=rotary" in command("export", "rotary", "--out=out")[1]
    assert command(*train, "--set=positions=learned", "--out=run")[0] == 0
    exported(command, "run")
    (theirs,), ((label, chance),) = (
        transformers.pipeline("text-classification", "out")(" a\t3  up <s>"),
        nf.load("run").classify([" a\t3  up <s>"]),
    )
    assert (theirs["label"], theirs["score"]) == (label, pytest.approx(chance, abs=1e-6))


def test_a_t5_from_scratch_with_a_tokenizer_of_ours(command):
    tokenizer = Tokenizer.learn([TEXT], 9)
    config = T5Config(vocab_size=len(tokenizer), d_model=8, head_width=2, d_ff=4)
    ours = nf.Translator(T5(config, 0).eval(), tokenizer)
    ours.save("file.npz")
    theirs = exported(command, "file.npz")
    source = transformers.AutoTokenizer.from_pretrained("out")("The cat", return_tensors="pt")
    assert source.input_ids.tolist() == [[*tokenizer.encode("The cat"), 2]]
    wanted = theirs(**source, labels=torch.tensor([[5, 2]])).logits.detach()
    np.testing.assert_allclose(ours.model.forward(source.input_ids, [[1, 5]]), wanted, atol=1e-5)


ODD = st.text(
    st.sampled_from([*"ab c.,é猫。<>s/\n\t\x1c\x85\u00a0\u00ad\u0301\u2028▁"]), max_size=60
)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.lists(ODD, max_size=4), st.lists(ODD | st.text(), max_size=6))
def test_our_tokenizers_give_the_same_ids_there(learned, texts):
    model = LanguageModel(SMALL)
    for kind, ours in {
        "language model": nf.TextGenerator(model, RunningTextTokenizer.learn(learned * 2, 30)),
        "classifier": TextClassifier(model, Tokenizer.learn(learned * 2, 30)),
    }.items():
        theirs = as_published(ours.tokenizer, kind)
        for text in [*learned, *texts, "ab" * 40, "<s>"]:
            assert theirs.encode(text) == (ids := ours._encode(text))
            assert theirs.decode(ids) == ours.tokenizer.decode(ids)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"norm": "rms"}, "gpt2, which has no counterpart for `norm=rms`"),
        ({"num_groups": 1}, "num_groups=1"),
        ({"attention_bias": False}, "attention_bias=False"),
        ({"num_heads": 3, "head_width": 2}, "num_heads=3"),
        (LLAMA | {"activation": "gelu"}, "llama, which has no counterpart for `activation=gelu`"),
        (LLAMA | {"query_key_norm": True, "gated_bias": True}, "query_key_norm|gated_bias"),
    ],
)
def test_a_setting_with_no_counterpart_is_refused_by_name(changes, named, command):
    nf.save("file.npz", LanguageModel(replace(SMALL, **changes)))
    status, said = command("export", "file.npz", "--out=out")
    assert status == 1 and any(name in said for name in named.split("|"))
    assert not Path("out").exists()


def test_so_is_our_translator_and_a_change_by_hand(command):
    assert "our own translator" in command("export", PACKAGED_MODEL, "--out=out")[1]
    model = LanguageModel(SMALL)
    model.norm.eps = 0.5
    nf.save("file.npz", model)
    assert "`norm.eps` was changed" in command("export", "file.npz", "--out=out")[1]


def test_nothing_is_replaced_and_a_failure_leaves_nothing(command, monkeypatch):
    def full_disk(tensors, path, metadata):
        Path(path).write_text("half")
        raise OSError("no space left")

    nf.save("file.npz", model := LanguageModel(SMALL, 0))
    assert "is there already" in command("export", "file.npz", "--out=.")[1]
    with monkeypatch.context() as patch:
        patch.setattr("safetensors.numpy.save_file", full_disk)
        assert command("export", "file.npz", "--out=out")[0] == 1
    exported(command, "file.npz")
    np.testing.assert_equal(weights_of(nf.load("out").model), weights_of(model))
