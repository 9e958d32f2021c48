"""What users stored with a release opens whole. These files and values are from commit b8f3e1c."""

import csv
import json
import shutil

import numpy as np
import pytest

import numformer as nf
from numformer.cli import main
from numformer.exercises import starters
from numformer.exercises.syllabus.hunts import POOLS, hunt_of
from tests.builders import DATA

STORED = DATA / "releases" / "b8f3e1c"


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_model_gives_the_same_ids_and_logits():
    translator = nf.load(STORED / "model.npz")
    assert translator.tokenizer.encode("The cat") == [259, 274, 308, 324, 316]
    logits = translator.model.forward(np.array([[270, 280, 290, 2]]), np.array([[1, 300]]))
    assert logits[0, -1, [2, 270, 300]] == pytest.approx([-0.177063, 0.05976, 2.60375], abs=1e-5)


def test_a_half_finished_run_ends_where_the_whole_run_did(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    before = rows(run / "metrics.csv")
    nf.load(run / "best.npz")
    assert main(["train", str(STORED / "pairs.tsv"), "--out", str(run), "--resume"]) == 0
    after = rows(run / "metrics.csv")
    assert (len(before), len(after), after[:10]) == (10, 20, before)
    losses = [float(after[-1][column]) for column in ("train_loss", "valid_loss")]
    assert losses == pytest.approx([5.99009, 6.09891], abs=1e-4)  # so dropout drew the same masks


def test_a_blank_folder_is_not_started_and_keeps_its_files(tmp_path, capsys):
    folder = shutil.copytree(STORED / "blank", tmp_path / "blank")
    assert main(["exercises", "init", str(folder)]) == 0
    assert main(["exercises", "check", "--dir", str(folder)]) == 1
    printed = capsys.readouterr().out
    assert "Wrote 0 starters" in printed and printed.count("not started") == 27


def test_every_hunt_that_could_be_dealt_is_still_known():
    issued = json.loads((STORED / "hunts.json").read_text(encoding="utf-8"))
    hunts = {entry: hunt_of(name, entry) for name in POOLS for entry in POOLS[name]}
    assert list(hunts) == list(issued)
    assert [e for e in hunts if not starters.is_untouched(hunts[e], issued[e].encode())] == []


def test_a_solved_folder_passes(capsys):
    assert main(["exercises", "check", "--dir", str(STORED / "solved")]) == 0
    printed = capsys.readouterr().out
    assert "27 of 27 passed" in printed and "but it" not in printed


def test_a_course_file_marks_the_work_that_lies_beside_its_starters(tmp_path):
    work = shutil.copytree(STORED / "blank", tmp_path / "in" / "2024017")
    shutil.copy(STORED / "solved" / "06_cross_entropy.py", work / "06_cross_entropy (1).py")
    course, out = str(STORED / "course.ini"), tmp_path / "out"
    assert main(["course", "mark", course, str(work.parent), "--out", str(out)]) == 0
    (row,) = rows(out / "marks.csv")
    assert [row[key] for key in ("cross_entropy", "total", "out of", "flags")] == [
        "3",
        "3",
        "91",
        "",
    ]
    assert (out / "feedback" / "2024017.txt").read_text(encoding="utf-8").count("not started") == 26
