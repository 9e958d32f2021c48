"""`train --task classify`, `classify`, and the tables that they read."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import numformer as nf
from numformer.cli import main
from numformer.support.errors import InputError
from numformer.tasks.classification.batches import LabelledTexts
from numformer.text.reading import read_corpus
from numformer.text.reading.pairs import LABELLED
from tests.builders import workbook

OPINIONS = {"fine": "good", "lovely": "good", "awful": "bad", "broken": "bad", "blue": "no view"}
ROWS = [
    (f"{start} {thing} is {word}{end}", OPINIONS[word])
    for start, thing, end, word in product(
        ["The", "My", "I think that this"],
        ["phone", "case", "lamp", "cup"],
        [".", " now!"],
        OPINIONS,
    )
]


def table(form, rows=ROWS, header=None):
    return "\n".join([*[header] * bool(header), *(form.format(*r, n) for n, r in enumerate(rows))])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    (folder / "table").write_text(table("{0}\t{1}"))
    arguments = ["train", folder / "table", "--task", "classify", "--out", folder / "run"]
    assert main([*map(str, arguments), "--steps=90", "--set=batch_tokens=128"]) == 0
    return folder / "run"


@pytest.mark.parametrize(
    "contents",
    [
        table("{0}\t{1}"),
        table("{1}\t{0}"),
        table("{0},{1}", header="text,label"),
        table("{1};{0}", header="Stimmung;Satz"),
        table("{2},{0},{1}"),
        table("{2},{1},{0}", header=",sentiment,review"),
        table("{0}\t{1}\tshop", header="sentence\tcategory\tsource"),
        "\n".join(json.dumps({"label": label, "text": text}) for text, label in ROWS),
        table("{0},{1},{1}s", header="text,label,label_text"),
        table("{0},{2},{1}", header="headline,num_comments,category"),
        table("{0},{1},", header="Utterance,label,comment"),
        "Survey,Spring\n" + table("{0},{1}", header="text,label"),
        workbook([("Review", "Class"), *ROWS]),
    ],
    ids=range(13),
)
def test_tables_as_people_save_them(contents, tmp_path):
    (tmp_path / "table").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    assert read_corpus(tmp_path / "table", roles=LABELLED).pairs == ROWS


def test_two_columns_that_could_be_the_label_are_asked_about(tmp_path):
    (tmp_path / "table").write_text(table("{0}\t{1}\tnot {1}"))
    with pytest.raises(InputError, match="--columns 1,2"):
        read_corpus(tmp_path / "table", roles=LABELLED)
    assert read_corpus(tmp_path / "table", columns="1,2", roles=LABELLED).pairs == ROWS


def test_a_line_out_for_each_line_in(run, command):
    status, said = command("classify", "My cup is awful.", " ", "The case is blue.", "--model", run)
    bad, blank, neutral = (line.split("\t") for line in said.splitlines())
    assert (status, bad[0], blank, neutral[0]) == (0, "bad", [""], "no view")
    assert 0.5 < float(bad[1]) <= 1


def test_padding_changes_no_answer_and_a_long_text_is_read_whole(run):
    classifier, texts = nf.load(run), [text for text, _ in ROWS[::13]]
    alone = [classifier.classify([text])[0][1] for text in texts]
    np.testing.assert_allclose(
        [chance for _, chance in classifier.classify(texts)], alone, atol=1e-5
    )
    one, other = classifier.classify(["cup " * 300 + word * 200 for word in ("awful ", "fine ")])
    assert one != other
    assert classifier.classify([texts[0].replace(" ", "\u00a0 ")]) == classifier.classify(texts[:1])
    assert classifier.classify([]) == []


def test_evaluate_counts_by_label_and_names_labels_that_the_model_lacks(run, command):
    Path("test").write_text(table("{0}\t{1}", [*ROWS[:10], *[("My cup is red.", "odd")] * 2]))
    said = command("evaluate", "test", "--model", run)[1]
    assert "Accuracy: 10 of 12" in said
    assert "bad: 4 of 4" in said
    assert "`odd`" in said
    assert command("attention", "My cup.", "--model", run, "--out", "a.svg")[0] == 0
    assert "numformer classify --model" in command("generate", "--model", run)[1]


def test_tuning_keeps_the_head_only_for_the_same_labels(run, command):
    tuning = ["--from", run, "--lora", 1, "--steps", 1]
    assert "accuracy: 12 of 12" in command("train", run.parent / "table", *tuning, "--out", "a")[1]
    Path("things").write_text(table("{0}\t{1}", [(text, text.split()[0]) for text, _ in ROWS]))
    assert command("train", "things", *tuning, "--out", "b")[0] == 0
    assert nf.load("b").labels == ["I", "My", "The"]
    assert not np.array_equal(*(nf.load(n).model.classes.weight.value.round(1) for n in "ab"))
    assert (
        "use --task classify"
        in command("train", "things", "--task=generate", *tuning, "--out=c")[1]
    )


@pytest.mark.parametrize("form", ["{0}\tsame", "{0}\tlabel {2}"])
def test_labels_that_cannot_be_learned_are_refused(form, command):
    Path("table").write_text(table(form))
    status, said = command("train", "table", "--task", "classify", "--out", "run")
    assert status == 1
    assert "--columns" in said


def test_a_label_may_be_longer_than_its_text(tmp_path):
    rows = [(a + b, "starts with " + a) for a in "ab" for b in "uvwxyz"]
    (tmp_path / "table").write_text(table("{0},{1}", rows))
    assert read_corpus(tmp_path / "table", roles=LABELLED).pairs == rows


def test_stray_quotes_and_odd_spaces_stay_in_their_texts(tmp_path):
    odd = [('"Never again', "bad"), ("So\x85 so.", "bad"), ('A 7" cup, "fine"', "good")]
    rows = [*ROWS[:30], odd[0], *ROWS[30:60], *odd[1:], ('"Fine" it is', "good")]
    (tmp_path / "table").write_text(table("{0}  \t{1}", rows), encoding="utf-8")
    assert read_corpus(tmp_path / "table", roles=LABELLED).pairs == rows


@pytest.mark.parametrize(
    "contents, message",
    [(table("{2},{1}", header="id,label"), "--columns"), ("id,text,label", "no pairs")],
    ids=["ids alone", "a header alone"],
)
def test_a_table_without_texts_is_refused(contents, message, tmp_path):
    (tmp_path / "table").write_text(contents)
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path / "table", roles=LABELLED)


@pytest.mark.parametrize(
    "labels, classes, said",
    [
        ("Good.|GOOD|No  view", [], "'Good.' is read as 'good'"),
        ("1|1.0|1", ["1"], "'1.0' is read as '1'"),
        ("NA|NA|#N/A", [], "skipped: 2 row(s) with the label 'NA'"),
        ("Total", [], "whose label no other has: `Total`"),
    ],
)
def test_labels_as_people_type_them(labels, classes, said):
    data = LabelledTexts([*ROWS, *(("A text.", label) for label in labels.split("|"))])
    assert data.labels == [*classes, "bad", "good", "no view"] and said in "\n".join(data.changes)


def test_a_frequent_na_may_be_a_class_and_is_asked_about():
    with pytest.raises(InputError, match="give it another name"):
        LabelledTexts([(text, label.replace("bad", "NA")) for text, label in ROWS])


@pytest.mark.parametrize("first", [("The cup is so-so.", "rare"), ("Great review", "good")])
def test_a_first_row_is_no_header_for_a_rare_label_or_a_lucky_word(first, tmp_path):
    (tmp_path / "table").write_text(table("{0},{1}", [first, *ROWS]))
    assert read_corpus(tmp_path / "table", roles=LABELLED).pairs == [first, *ROWS]


def test_the_header_of_two_joined_files_is_no_class(tmp_path):
    (tmp_path / "table").write_text((table("{0},{1}", header="text,label") + "\n") * 2)
    assert read_corpus(tmp_path / "table", roles=LABELLED).pairs == ROWS * 2


@pytest.mark.filterwarnings("error")
def test_a_cell_of_several_lines_is_counted(tmp_path):
    rows = [*ROWS[:4], ('"Odd, that', "bad"), *ROWS[4:9], ('The end"', "bad"), *ROWS[9:]]
    (tmp_path / "table").write_text(table("{1},{0}", rows))
    origin = read_corpus(tmp_path / "table", roles=LABELLED).origin
    assert "1 row(s) of several lines (first at line 5)" in origin
