"""What a beginner is told after an everyday slip, in a file or at the command line."""

import csv
from pathlib import Path

import pytest

from numformer.exercises import starters
from numformer.exercises.marking import feedback
from numformer.exercises.syllabus import exercise_named
from numformer.exercises.syllabus.exercise import BACKWARD
from tests.exercises.attempts import filled, right

LINEAR = "self.x = x\nreturn x @ self.weight.value + self.bias.value"
RELU = "self.x = x\nreturn np.maximum(x, 0)"
NORM = "self.std = x.std(-1, keepdims=True) + {}\nreturn (x - x.mean(-1, keepdims=True)) / self.std"


@pytest.mark.parametrize(
    ("name", "bodies", "told"),
    [
        (
            "linear",
            [LINEAR, "self.weight.grad += self.x @ d_y"],
            "The shapes there: self.weight.grad (4, 4), self.x (3, 4), d_y (3, 4).",
        ),
        ("layer_norm", ["mean = x.mean(-1)\nreturn x - mean"], "x (2, 3, 5), mean (2, 3)."),
        (
            "multi_head",
            ["self.query = query\nreturn self.query.forward(query)"],
            "keep the array under another name",
        ),
        ("multi_head", ["return self.attention.forward(query, key, value, hide)"], "`hide=hide`"),
        (
            "relu",
            ["self.remember(x)\nreturn np.maximum(x, 0)", "return d_y * self.recall().clip(0)"],
            "`(x,) = self.recall()`",
        ),
        ("relu", ["def cut(x):\n    x.clip(0)\nreturn cut(x) * 1"], "lack a `return`?"),
        ("relu", [RELU, "d_y * (self.x > 0)"], "backward is None. Is a `return` missing?"),
        ("relu", ["y = np.maximum(x, 0)\nraise NotImplementedError"], "Remove that line"),
        ("masks", ["return (ids != 0)[:, None, None]"], "True means hidden"),
        ("layer_norm", [NORM.format("self.eps"), "return d_y / self.std"], "Mend forward first"),
        (
            "rms_norm",
            ["return self.gain.value * x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)"],
            "not a number of your own",
        ),
    ],
)
def test_a_slip_is_explained(name, bodies, told, grade):
    details = feedback.details(grade(name, filled(name, bodies), diagnose=True))
    assert told in " ".join(details.split())


def test_a_docstring_is_not_taken_for_an_attempt(grade):
    result = grade("masks", filled("masks", ["return (ids == 0)[:, None, None]"]))
    assert feedback.details(result) == "look_ahead_mask is still to be written."


def test_a_wrong_factor_is_counted_in_plain_words(grade):
    result = grade("relu", filled("relu", [RELU, "return 2 * d_y * (self.x > 0)"]), diagnose=True)
    assert result.marks[BACKWARD].mistake == "ReLU.backward: off by a constant factor"


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("multi_head", "It returns one array"),
        ("multi_head", "`hide` has none"),
        ("transformer", "positions already added"),
        ("transformer", "d_target, d_memory = self.decoder.backward"),
    ],
)
def test_a_starter_says_what_its_children_return(name, said):
    assert said in starters.starter(exercise_named(name))


def test_a_path_says_which_folder_to_check(command, monkeypatch):
    for folder in ("old", "new"):
        command("exercises", "init", folder)
    Path("new/03_relu.py").write_text(right("relu"))
    assert "several exercise folders here: new, old" in command("exercises", "check")[1]
    assert "1 of 53 passed" in command("exercises", "check", "new")[1]
    both = command("exercises", "check", "new/03_relu.py", "--dir", "old")
    assert both[0] == 1 and "one folder at a time" in both[1]
    monkeypatch.chdir("old")
    assert command("exercises", "check", "../new/03_relu.py")[0] == 0
    assert command("exercises", "check", "03_relu.py")[0] == 1


def test_init_from_inside_the_folder_says_where_the_work_is(command, monkeypatch):
    assert "earlier work" not in command("exercises", "init", "work")[1]
    monkeypatch.chdir("work")
    assert f"earlier work is still in {Path.cwd()}" in command("exercises", "init", "work")[1]
    assert "Wrote 0 starters in this folder, and" in command("exercises", "init", ".")[1]


def test_a_starter_does_not_hide_the_work_beside_it(command):
    starter, good = starters.starter(exercise_named("relu")), right("relu")
    handed_in = {
        "a": {"03_relu.py": starter, "03_relu (1).py": good},
        "b": {"03_relu.py": starter, "03_relu.py.txt": good},
        "c": {"03_relu.py": good, "relu.py": good},
        "d": {"03_relu.py": "def (", "relu.py": good},
        "e": {"03_relu.py": starter, "relu.py": starter},
    }
    for student, files in handed_in.items():
        Path("in", student).mkdir(parents=True)
        for name, text in files.items():
            Path("in", student, name).write_text(text, encoding="utf-8")
    Path("c.ini").write_text("[course]\nformat=1\nseed=a\ntime_limit=120\n[points]\nrelu=2\n")
    assert command("course", "mark", "c.ini", "in", "--out", "out", "--jobs", 1)[0] == 0
    with open("out/marks.csv", encoding="utf-8-sig", newline="") as file:
        rows = [(row["total"], row["flags"]) for row in csv.DictReader(file)]
    several = "relu was handed in as several files that differ"
    assert rows == [("2", ""), ("2", ""), ("2", ""), ("2", several), ("0", "")]
    assert "d/relu.py counts, and not d/03_relu.py." in Path("out/feedback/d.txt").read_text()
