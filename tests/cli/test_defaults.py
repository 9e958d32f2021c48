"""With no flags, a command gives the right result, and destroys nothing that was there."""

import csv
import os
import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import numformer as nf
from numformer.cli import lines
from numformer.tasks.generation.batches import PlainText
from numformer.training.batching import hold_out
from numformer.training.run import Run
from numformer.weights import model_file
from tests.builders import ROOT

TINY = ["--set=d_model=16", "--set=d_ff=16", "--set=num_layers=1", "--set=context=16"]
GOOD, BAD = ["great", "superb", "lovely", "solid"], ["awful", "flimsy", "broken", "useless"]


def reviews(count, seed=0, labels=("good", "bad")):
    draw = random.Random(seed)
    kinds = draw.choices(list(zip(labels, (GOOD, BAD), strict=True)), k=count)
    return [(f"It was {draw.choice(w)} after {draw.randint(2, 999)} days.", n) for n, w in kinds]


def table(path, *rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture
def train(command):
    Path("story.txt").write_text("".join(f"{text}\n" for text, _ in reviews(100)))

    def train(out, *flags, steps=2):
        start = [] if "--from" in flags or "--resume" in flags else ["--task=generate", *TINY]
        return command("train", "story.txt", *start, "--steps", steps, "--out", out, *flags)

    return train


def weights(run):
    return nf.load(run).model.state_dict()


def test_each_sentence_of_a_line_is_translated():
    translator, sentences = nf.load(), ["A dog runs in the park.", "Two men sit on a bench."]
    assert translator.translate([" ".join(sentences)]) == [
        " ".join(translator.translate(sentences))
    ]


def test_a_model_that_learned_from_several_sentences_reads_whole_lines(command):
    table("t.csv", *((f"I have {n} cats. You have none.", f"Wir haben {n}.") for n in range(30)))
    assert command("train", "t.csv", "--preset=toy", "--steps=1", "--out=run")[0] == 0
    assert nf.load("run").whole_lines and not nf.load().whole_lines


def test_words_without_quotes_are_refused(command):
    assert 'as in "A dog runs"' in command("translate", "A", "dog", "runs")[1]


@pytest.mark.parametrize(
    "name, contents",
    [
        ("pairs.tsv", "Two men.\tZwei Männer.\nA dog.\tEin Hund.\n"),
        ("pairs.txt", "Two men.\tZwei Männer.\nA dog.\tEin Hund.\n"),
        ("pairs.csv", "id,en,de\n1,Two men.,x\n2,A dog.,y\n"),
        ("untranslated.csv", "en,de\nTwo men.,\nA dog.,\n"),
        ("column.csv", 'text\n"Two men."\nA dog.\n'),
        ("list.json", '["Two men.", "A dog."]'),
    ],
)
def test_translate_reads_the_source_column_of_a_table(name, contents, command):
    Path(name).write_text(contents, encoding="utf-8")
    assert command("translate", "--input", name, "--output", "out.txt")[0] == 0
    assert Path("out.txt").read_text(encoding="utf-8") == "Zwei Männer.\nEin Hund.\n"


@pytest.mark.parametrize("header", ["No.,Sentence", ",0"])
def test_translate_leaves_out_the_numbers_of_the_rows(header, command):
    Path("in.csv").write_text(f"{header}\n0,Two men.\n1,A dog.\n2,A dog.\n")
    assert command("translate", "--input=in.csv", "--output=out.txt")[0] == 0
    assert Path("out.txt").read_text(encoding="utf-8") == "Zwei Männer.\nEin Hund.\nEin Hund.\n"


@pytest.mark.parametrize("keys", [("1.", "2."), ("Anna:", "Ben:"), ("00:00:01", "00:00:04")])
def test_translate_does_not_take_a_key_for_the_sentence(keys, command):
    Path("in.txt").write_text("{}\tTwo men.\n{}\tA dog.\n".format(*keys))
    status, said = command("translate", "--input=in.txt")
    assert status and "--columns 2" in said
    assert "Ein Hund." in command("translate", "--input=in.txt", "--columns=2")[1]


def test_a_small_table_is_learned_and_its_labels_stay_text(command):
    labels = ("=1+1", "a,\x1b[31mb")
    table("t.csv", ("text", "label"), *reviews(100, labels=labels))
    assert "\x1b" not in command("train", "t.csv", "--task=classify", "--out=run")[1]
    new = reviews(20, 1, labels)
    table("new.csv", ("text", "label"), *((text.replace(" ", "\n", 1), n) for text, n in new))
    assert command("classify", "--model=run", "--input=new.csv", "--output=out.csv")[0] == 0
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        found = [label for label, _ in csv.reader(file)]
    assert found == ["'=1+1" if label == "=1+1" else "a,\\x1b[31mb" for _, label in new]


def test_near_copies_stay_on_one_side():
    rows = [(text, "x") for n in range(200) for text in (f"Row {n}.", f"row  {n}!", f"{n}, ROW")]
    _, held = hold_out(rows, 0, 10)
    assert len(held) == 60 and len({"".join(filter(str.isdigit, text)) for text, _ in held}) == 20


def test_validation_text_comes_from_all_over():
    lines = [f"line {n}\n" for n in range(20_000)]
    data = PlainText("".join(lines))
    assert sorted((data.text + data.valid).splitlines(keepends=True)) == sorted(lines)
    first = [int(line[5:]) for line in data.valid[:8000].splitlines()[:-1]]
    assert (
        min(first) < 7000 < 14_000 < max(first) and 0.09 < len(data.valid) / len(data.text) < 0.13
    )


@pytest.mark.parametrize("task", ["translate", "generate", "classify"])
def test_validation_on_the_training_file_is_refused(task, command):
    table("t.csv", *reviews(40))
    assert "repeats" in command("train", "t.csv", "--task", task, "--valid=t.csv", "--out=run")[1]


@pytest.mark.parametrize(
    "arguments",
    [
        ("translate", "Hi.", "--output"),
        ("attention", "Hi.", "--out"),
        ("explore", "A dog.", "--out"),
    ],
)
def test_a_file_is_replaced_only_with_overwrite(arguments, command):
    out = Path("out.html" if "explore" in arguments else "out.svg")
    out.write_text("mine")
    assert "--overwrite" in command(*arguments, out)[1]
    assert out.read_text() == "mine"
    assert command(*arguments, out, "--overwrite")[0] == 0
    assert out.read_bytes() != b"mine"


def test_an_interrupted_translation_keeps_the_old_file_and_the_new_lines(command, monkeypatch):
    def translate(self, sentences, beam_size):
        if sentences == ["stop"]:
            raise KeyboardInterrupt
        return sentences

    monkeypatch.setattr(nf.Translator, "translate", translate)
    monkeypatch.setattr(lines, "_AT_ONCE", 2)
    Path("in.txt").write_text("one\ntwo\nstop\n"), Path("out.txt").write_text("old")
    status, said = command("translate", "--input=in.txt", "--output=out.txt", "--overwrite")
    assert status == 130 and "2 of 3 done" in said and "out.txt.partial" in said
    assert [Path(n).read_text() for n in ("out.txt", "out.txt.partial")] == ["old", "one\ntwo\n"]
    Path("out.txt").unlink()
    assert (
        "out.txt.partial is there" in command("translate", "--input=in.txt", "--output=out.txt")[1]
    )


def test_the_old_run_stays_until_the_new_one_is_finished(train, monkeypatch):
    train("run"), train("whole", "--seed=1", steps=5)
    old, next_batch = weights("run"), Run.next_batch
    with monkeypatch.context() as patch:
        patch.setattr(Run, "next_batch", lambda r: signal.raise_signal(2) or next_batch(r))
        assert train("run", "--seed=2", "--overwrite", steps=5)[0] == 130
        stopped = weights("run/next")
        assert train("run", "--seed=1", "--overwrite", steps=5)[0] == 130
    np.testing.assert_equal(weights("run/next"), stopped)
    np.testing.assert_equal(weights("run"), old)
    assert train("run", "--resume", steps=5)[0] == 0
    np.testing.assert_equal(weights("run"), weights("whole"))
    assert sorted(os.listdir("run")) == sorted(os.listdir("whole"))


def test_adapters_outlive_their_base(train):
    train("base"), train("adapted", "--from", "base", "--lora=2")
    before = weights("adapted")
    assert train("base", "--resume", steps=4)[0] == 0
    assert train("base", "--from", "adapted", "--lora=2", "--overwrite")[0] == 0
    np.testing.assert_equal(weights("adapted"), before)
    nf.load("adapted").save("shared.npz")
    shutil.rmtree("adapted")
    np.testing.assert_equal(weights("shared.npz"), before)
    assert np.isfinite(nf.load("base").surprise("It was great.")).all()


def test_adapters_of_an_earlier_release_get_a_copy_before_their_base_changes(train):
    for name in ("adapters", "gpt", "llama"):
        shutil.copytree(ROOT / "tests/data/releases/5a507c9" / name, name)
    before, (base, _) = weights("adapters"), model_file.read_base(Path("adapters/model.npz"))
    assert train(base.parent, "--overwrite")[0] == 0
    np.testing.assert_equal(weights("adapters"), before)


def test_a_run_that_has_worsened_opens_at_its_best(train, monkeypatch):
    losses = iter([3.0, 1.0, 2.0])
    monkeypatch.setattr("numformer.training.loop.VALIDATION_STEPS", 1)
    monkeypatch.setattr(Run, "validation_loss", lambda run: next(losses))
    assert "--model run opens the weights of that step" in train("run", steps=3)[1]
    np.testing.assert_equal(weights("run"), weights("run/best.npz"))
    assert not np.array_equal(*(weights(n)["output.weight"] for n in ("run", "run/model.npz")))


def test_a_tuned_model_writes_characters_that_its_base_never_saw(train, command):
    train("base")
    Path("zh.txt").write_text("山羊\n" * 500, encoding="utf-8")
    command("train", "zh.txt", "--from=base", "--steps=60", "--set=learning_rate=0.02", "--out=zh")
    assert "山羊" in nf.load("zh").generate("", 20, temperature=0)


def test_a_table_is_not_learned_as_text_unasked_and_a_folder_of_texts_is(train, command):
    train("base")
    Path("qa.jsonl").write_text('{"question": "Why?", "answer": "Because."}\n' * 9)
    assert "Which task is meant?" in command("train", "qa.jsonl", "--from=base", "--out=qa")[1]
    Path("books").mkdir(), shutil.copy("story.txt", "books"), shutil.copy("story.txt", "books/b.md")
    assert "from 2 .txt" in command("train", "books", "--from=base", "--steps=1", "--out=b")[1]
