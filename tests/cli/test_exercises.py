"""`numformer exercises`, as a student uses it."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import numformer as nf
from numformer.exercises.folder import MANIFEST, Folder
from numformer.exercises.own_model import USED, OwnModel
from numformer.exercises.syllabus import NAMES, exercise_named, file_name
from numformer.support.errors import InputError
from numformer.tasks.generation.generator import TextGenerator
from numformer.text import Tokenizer
from numformer.text.grammar import generate_pairs
from tests.builders import DATA, FAMILIES, ROOT, one_stack_model, start_command
from tests.exercises.attempts import RIGHT, right

STORED = DATA / "exercises-v1"


def test_init_never_overwrites_work_and_brings_back_what_is_missing(command):
    assert "Wrote 53 starters" in command("exercises", "init", "my work")[1]
    Path("my work/03_relu.py").write_text("mine")
    Path("my work/02_linear.py").unlink()
    assert "Wrote 1 starter in my work, and left 52" in command("exercises", "init", "my work")[1]
    assert Path("my work/03_relu.py").read_text() == "mine"
    assert sorted(path.name for path in Path("my work").glob("*.py")) == sorted(
        map(file_name, NAMES)
    )


def test_check_shows_progress_and_the_next_thing_to_do(command, monkeypatch):
    command("exercises", "init", "work")
    status, text = command("exercises", "check")  # from just above the folder
    assert (status, text.count("not started")) == (1, 53)
    assert "Next: central_differences" in text and "tutorials/02-chain-rule.md" in text

    monkeypatch.chdir("work")
    Path("01_central_differences.py").write_text(right("central_differences"))
    Path("02_linear.py").unlink()
    status, text = command("exercises", "check")
    assert status == 1
    assert "1 of 53 passed" in text and "There is no file 02_linear.py" in text
    assert command("exercises", "check", "./01_central_differences.py")[0] == 0
    assert command("exercises", "check", "1", "relu")[0] == 1


def test_an_untouched_hunt_shows_the_checkers_report(command):
    command("exercises", "init", ".")
    status, text = command("exercises", "check", "bug_hunt_1")
    assert status == 1
    assert "bug_hunt_1: not started" in text and "Gradient check of Suspect: FAILED" in text


def test_watch_checks_again_on_save_and_ends_when_it_passes(command, tmp_path):
    command("exercises", "init", ".")
    with start_command("exercises", "check", "relu", "--watch", cwd=tmp_path, text=True) as process:
        try:
            assert process.stdout.readline() == "relu: not started\n"
            Path("03_relu.py").write_text(right("relu"))
            assert process.wait(timeout=120) == 0
            assert "relu: passed" in process.stdout.read()
        finally:
            process.kill()


def test_hints_come_one_step_at_a_time_and_the_solution_last(command):
    first, last = (command("exercises", "hint", "softmax", *step)[1] for step in ([], [3]))
    assert "1. The idea" in first and "2. The shapes\n" not in first and "hint softmax 2" in first
    assert "3. The formula" in last and "solution softmax" in last
    assert "class Softmax(Layer):" in command("exercises", "solution", "softmax")[1]
    assert "The mistake: An id that occurs" in command("exercises", "solution", "bug_hunt_1")[1]


def test_personal_hunts_keep_their_answer_and_their_owner(command):
    command("exercises", "init", ".", "--student", "李1")
    assert command("exercises", "solution", "bug_hunt_2") == (
        1,
        "numformer: bug_hunt_2 was dealt to your id, so its answer is not shown. "
        "`numformer exercises hint bug_hunt_2 3` lists what to look for.\n",
    )
    status, text = command("exercises", "init", ".", "--student", "other")
    assert status == 1 and "were dealt for 李1" in text
    assert command("exercises", "init", ".")[0] == 0
    assert Folder.find().manifest.student == "李1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check"], "is not an exercise folder"),
        (["train", "--dir", "nowhere"], "nowhere is not an exercise folder"),
        (["hint", "layernorm"], "did you mean layer_norm?"),
        (["solution", "zzz"], "there are central_differences, linear"),
    ],
)
def test_mistakes_get_one_line(arguments, message, command):
    status, text = command("exercises", *arguments)
    assert (status, text.count("\n")) == (1, 1) and message in text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 4}, "newer numformer"),
        ({"exercises": ["unknown"]}, "is damaged"),
        ({"time_limit": "soon"}, "is damaged"),
        ({"format": None}, "is damaged"),
    ],
)
def test_a_manifest_that_cannot_be_used_is_left_alone(change, message, command):
    text = json.dumps(json.loads((STORED / MANIFEST).read_text()) | change)
    Path(MANIFEST).write_text(text)
    for action in (["check"], ["init", "."]):
        assert message in command("exercises", *action)[1]
    assert Path(MANIFEST).read_text() == text


def test_a_stored_folder_of_format_1_still_works(runner):
    folder = Folder.find(STORED)
    results = folder.grade(folder.manifest.exercises, runner)
    assert [r.exercise.name for r in results if not r.passed or r.flags] == []
    assert len(results) == 27
    for result in results[-3:]:  # and its student is still dealt the same hunts
        assert result.exercise.ticket in result.file.read_text()
    assert [r.exercise.suspect.__name__ for r in results[-3:]] == [
        "Linear3",
        "LayerNorm2",
        "Attention1",
    ]


def test_other_commands_do_not_pay_for_importing_the_exercises():
    code = "import sys, numformer.cli; sys.exit('numformer.exercises' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    shutil.copytree(STORED, tmp_path / "work")
    return Folder.find(tmp_path / "work")


def own_model(work, runner, names=USED):
    return OwnModel(work.grade(names, runner), work.path, generate_pairs(30, seed=0))


@pytest.mark.slow
def test_training_runs_the_students_code_and_none_of_the_librarys_maths(work, runner, tmp_path):
    results, ran = work.grade(USED, runner), Counter()

    def record(frame, event, argument):
        owner = type(frame.f_locals["self"]).__name__ if "self" in frame.f_locals else ""
        ran[Path(frame.f_code.co_filename).parent, owner, frame.f_code.co_name] += 1

    previous = sys.gettrace()
    sys.settrace(record)
    try:
        own = OwnModel(results, work.path, generate_pairs(8, seed=0))
        own.train(1, lambda epoch, loss: None)
        own.translate(["A"]), own.translate(["A"], beam=True)
    finally:
        sys.settrace(previous)

    for name in USED:
        for target, ours in exercise_named(name).targets.items():
            if not isinstance(ours, type):
                assert ran[work.path, "", target], target
            elif target not in ("PostNorm", "LearnedPositions"):  # the demo has the other kinds
                methods = ["update"] if target == "Adam" else ["forward", "backward"]
                assert all(ran[work.path, target, method] for method in methods), target
    package = Path(nf.__file__).parent
    assert not [
        (place, function)
        for (place, _, function), count in ran.items()
        if count and (place.name in ("layers", "model", "decoding") and place.parent == package)
        if function in ("forward", "backward", "padding_mask", "look_ahead_mask", "beam_search")
    ]
    assert "Every gradient in this translator is yours." in own.ownership()
    assert nf.model.blocks.LayerNorm.__module__ == "numformer.layers.layer_norm"  # put back

    own.save(tmp_path / "mine.npz")
    saved = nf.load(tmp_path / "mine.npz").model.state_dict()
    trained = dict(own.model.named_parameters())
    assert saved.keys() == trained.keys()
    assert all((saved[name] == trained[name].value).all() for name in saved)


def test_the_library_fills_in_for_what_has_not_passed(work, runner):
    work.file("relu").write_text("from numformer.layers import ReLU")
    work.file("softmax").write_text("oops(")
    linear = work.file("linear")  # an attribute from its own __init__, and a forgotten print
    linear.write_text(
        linear.read_text()
        .replace("bound = 1", "self.calls = []; bound = 1")
        .replace("self.x = x", "self.x = x; self.calls.append(print(1))")
    )
    own = own_model(work, runner, ["linear", "relu", "softmax"])
    own.train(1, lambda epoch, loss: None)
    assert own.model.encoder.layers[0].feed_forward.sublayer.expand.calls
    text = " ".join(own.ownership().split())
    assert "linear yours relu the library's (yours runs the library's own answer)" in text
    assert "softmax the library's (FAILED)" in text
    assert "33 of the 123 layers" in text and "Every gradient" not in text


def test_a_crash_in_training_names_the_students_line(work, runner):
    relu = work.file("relu")
    relu.write_text(right("relu").replace("self.on = x", "assert x.size < 99; self.on = x"))
    with pytest.raises(InputError, match=r"AssertionError.*\n.*03_relu.py, line \d+, in forward"):
        own_model(work, runner, ["relu"]).train(1, lambda epoch, loss: None)
    assert nf.layers.ReLU.__module__ == "numformer.layers.relu"


@pytest.mark.slow
def test_a_students_translator_reaches_the_demos_accuracy(work, command):
    status, text = command("exercises", "train", "--dir", work.path, "--out", "mine.npz")
    assert status == 0 and "Every gradient in this translator is yours." in text
    right_count, total = map(int, re.search(r"greedy search: (\d+) of (\d+)", text).groups())
    assert total == 500 and right_count >= 0.95 * total
    assert nf.load("mine.npz").translate(["The young fox sees the dog."]) == [
        "Der junge Fuchs sieht den Hund."
    ]
    assert "must name a new file" in command("exercises", "train", "--out", "mine.npz")[1]


def test_a_learners_older_folder_gains_the_new_exercises(command):
    shutil.copytree(DATA / "releases" / "b8f3e1c" / "solved", "work")
    before = {path: path.read_bytes() for path in Path("work").glob("*.py")}
    assert "`numformer exercises init work` adds it" in command("exercises", "check", "gelu")[1]
    assert "Wrote 26 starters in work, and left 27" in command("exercises", "init", "work")[1]
    assert "gelu: not started" in command("exercises", "check", "30")[1]
    assert all(path.read_bytes() == contents for path, contents in before.items())


@pytest.fixture
def solved(command, monkeypatch):
    """Makes a solved folder and a small language model of this family, and lets it write."""
    monkeypatch.setattr("sys.path", [*sys.path])
    command("exercises", "init", ".")
    for name in RIGHT:
        Path(file_name(name)).write_text(right(name))

    def generate(family, *action):
        tokenizer = Tokenizer.learn(["the cat sat on a mat"], 5)
        model = one_stack_model(vocab_size=len(tokenizer), **FAMILIES[family])
        TextGenerator(model.astype("float32"), tokenizer).save("model.npz")
        settings = ["--tokens", 12, "--seed", 1, "--top-p", 0.9]
        return command(*action, "generate", "the", "--model", "model.npz", *settings)

    return generate


@pytest.mark.parametrize(
    ("family", "parts"),
    [
        ("gpt", "linear layer_norm multi_head gpt_block gelu sampling"),
        ("llama", "rms_norm rotary grouped_query sampling"),
        pytest.param("qwen", "rms_norm grouped_query", marks=pytest.mark.slow),
        pytest.param("hybrid", "linear softmax rms_norm", marks=pytest.mark.slow),
        pytest.param("gpt with adapters", "linear gpt_block", marks=pytest.mark.slow),
    ],
)
def test_a_language_model_writes_the_same_through_a_students_layers(solved, family, parts):
    status, text = solved(family, "exercises")
    assert status == 0 and "the library's (" not in text
    assert set(parts.split()) <= set(re.findall(r"(\w+) +yours", text))
    assert text.partition("3. Writing\n")[2] == solved(family)[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("gpt_block", "n = self", "assert x.shape[-1] == 6; n = self", "28_gpt_block.py, line"),
        ("sampling", "order = ", "assert not 259 < len(logits) < 290; order = ", "29_sampling.py"),
        ("gelu", "(1 + self.t) / 2", "(1 + self.t) / (2 + (x.size > 50))", "logits are off by"),
    ],
)
def test_it_is_the_students_code_that_writes(solved, name, old, new, message):
    Path(file_name(name)).write_text(right(name).replace(old, new))
    status, text = solved("gpt", "exercises")
    assert status == 1 and message in text
