"""`numformer course`, as an instructor uses it."""

import csv
import json
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.marking import disagreements, make_class
from numformer.classroom import gradescope
from numformer.classroom.course_file import example, read_course
from numformer.classroom.reports import as_text
from numformer.classroom.roster import Student, file_names, read_roster
from numformer.classroom.submissions import file_for, find_submissions
from numformer.exercises import starters
from numformer.exercises.folder import Folder
from numformer.exercises.running.runner import Limits
from numformer.exercises.syllabus import NAMES, exercise_named, file_name
from numformer.support.errors import InputError
from tests.builders import DATA, ROOT, workbook
from tests.exercises.attempts import WRONG, right

COURSE = DATA / "course-v1.ini"
HEAD = "[course]\nformat = 1\nseed = a\n"
NO_MEAN_TERM = next(wrong for wrong in WRONG if wrong.mistake == "no mean term").source()


def hunt(student, *, mended):
    exercise = exercise_named("bug_hunt_1", read_course(COURSE).seed, student)
    if not mended:
        return starters.starter(exercise)
    return f'"""\nTicket: {exercise.ticket}\n"""\n' + starters.solution(
        replace(exercise, ticket="")
    )


def hand_in(folder, **files):
    Path(folder).mkdir(parents=True)
    for name, text in files.items():
        Path(folder, file_name(name)).write_text(text, encoding="utf-8")


def test_a_stored_course_file_of_format_1_still_reads():
    course = read_course(COURSE)
    assert (course.title, course.seed) == ("第一周: 100% by hand", "spring")
    assert course.points == {"relu": 2, "layer_norm": 5, "masks": 1.5, "bug_hunt_1": 2}
    assert (course.total, course.limits) == (10.5, Limits(60, 256))
    assert course.worth("layer_norm", "backward") == 4


def test_init_writes_every_exercise_and_overwrites_nothing(command):
    assert command("course", "init", "course.ini")[0] == 0
    before = read_course(Path("course.ini"))
    assert tuple(before.points) == NAMES
    assert "is there already" in command("course", "init", "course.ini")[1]
    assert read_course(Path("course.ini")) == before


def test_the_course_file_in_the_manual_reads(tmp_path):
    manual = (ROOT / "docs" / "teaching.md").read_text(encoding="utf-8")
    (tmp_path / "course.ini").write_text(manual.split("```ini\n")[1].split("```")[0])
    assert read_course(tmp_path / "course.ini").total == 13


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("linear = 3", "is not a course file"),
        ("[course]\n[points]\nlinear = 3", "format = 1"),
        ("[course]\nformat = 2", "reads format 1, not '2'"),
        ("[course]\nformat = 1\n[points]\nrelu = 1", "needs a seed"),
        (HEAD, "at least one exercise"),
        (HEAD + "[point]\nrelu = 1", "no section 'point'"),
        (HEAD + "timelimit = 3\n[points]\nrelu = 1", "no setting 'timelimit'"),
        (HEAD + "backward_share = 60\n[points]\nrelu = 1", "from 0 to 1, not '60'"),
        (HEAD + "[points]\nliner = 1", "did you mean linear?"),
        (HEAD + "[points]\nrelu = nan", "relu must be a number"),
        (HEAD + "[points]\nrelu = -1", "relu must be a number"),
        (HEAD + "[points]\nrelu = 1\nrelu = 2", "already exists"),
        (HEAD + "[points]\nrelu = 1\n03_relu = 2", "listed twice"),
    ],
)
def test_a_bad_course_file_is_explained(text, message, command):
    Path("course.ini").write_text(text)
    status, printed = command("course", "handout", "course.ini", "--out", "out")
    assert (status, printed.count("\n")) == (1, 1) and message in printed
    assert not Path("out").exists()


def test_one_handout_for_all_waits_for_an_id(command):
    assert command("course", "handout", COURSE, "--out", "out")[0] == 0
    assert [path.name for path in sorted(Path("out").glob("*.py"))] == [
        "03_relu.py",
        "11_layer_norm.py",
        "14_masks.py",
    ]
    assert "| `14_masks.py` | 1.5 |" in Path("out/README.md").read_text(encoding="utf-8")
    assert "--student YOUR_ID" in command("exercises", "check")[1]
    assert "relu: not started" in command("exercises", "check", "relu")[1]
    command("exercises", "init", "out", "--student", "s1")
    assert Path("out/25_bug_hunt_1.py").read_text() == hunt("s1", mended=False)
    assert "0 of 4 passed" in command("exercises", "check")[1]
    assert "is there already" in command("course", "handout", COURSE, "--out", "out")[1]


def test_a_handout_for_each_student(command):
    Path("roster.csv").write_text("id,name\ns1,A\n../s2,B\n")
    assert command("course", "handout", COURSE, "--out", "out", "--roster", "roster.csv")[0] == 0
    assert Folder.find(Path("out/_s2")).manifest.student == "../s2"
    assert Path("out/s1/25_bug_hunt_1.py").read_text() == hunt("s1", mended=False)


@pytest.mark.parametrize(
    ("text", "saved_as", "named"),
    [
        ("ID,Name\r\n007,学生甲\r\n,\r\n", "utf-8-sig", None),
        ("name;group;id\n学生甲;1;007\n", "utf-16", None),
        ("学号\t姓名\n007\t学生甲\n", "gbk", "gbk"),
        ("名单,,\n序号,学号,姓名\n1,007,学生甲\n", "utf-8-sig", None),
        ("sep=;\nid;name\n007;学生甲\n", "utf-8", None),
    ],
)
def test_rosters_as_excel_saves_them(text, saved_as, named, tmp_path):
    (tmp_path / "roster.csv").write_bytes(text.encode(saved_as))
    assert read_roster(tmp_path / "roster.csv", named) == [Student("007", "学生甲")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("name,group\nx,1\n", "a column called id"),
        ("name,id\nLee, Ann,1\nChen, Bo,2\n", "row 2 .* needs quotes"),
        ("id,name\n", "lists no students"),
        ("id,name\na,x\nA,y\n", "row 3 .* repeats the id A"),
        ("id,name\n,x\n", "row 2 .* has no id"),
    ],
)
def test_a_bad_roster_is_explained(text, message, tmp_path):
    (tmp_path / "roster.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_roster(tmp_path / "roster.csv")


def test_a_roster_may_be_a_workbook_or_one_column(tmp_path):
    (tmp_path / "a").write_bytes(workbook([("id", "name"), (2024001, "学生甲")]))
    (tmp_path / "b").write_text("id\ns1\ns2\n")
    assert read_roster(tmp_path / "a") == [Student("2024001", "学生甲")]
    assert read_roster(tmp_path / "b") == [Student("s1"), Student("s2")]


@settings(max_examples=30)
@given(
    st.lists(
        st.text("aA./\\:* _李\0", max_size=4) | st.sampled_from(["..", "a/b", "a_b", "A_B", "NUL"])
    )
)
def test_file_names_are_safe_and_distinct(ids):
    names = file_names([Student(each) for each in ids])
    assert len({name.lower() for name in names}) == len(ids)
    assert not any(set(n) & set('/\\:*?"<>|') or n in ("", ".", "..", "NUL") for n in names)


@given(st.text(st.sampled_from('=+-@＝;" \t\r\n李a1')))
def test_no_cell_can_become_a_formula(text):
    assert not any(piece.lstrip(' "')[:1] in [*"=+-@＝\t\r"] for piece in as_text(text).split(";"))
    assert as_text(text).replace("'", "").split() == text.split()


def test_files_are_found_under_the_names_that_uploads_give_them():
    files = list(map(Path, ["old/11_layer_norm.py", "11_layer_norm (1).py", "13_rms_norm-2.py"]))
    assert file_for("layer_norm", files) == files[0]
    assert file_for("layer_norm", files[1:]) == files[1]
    assert file_for("rms_norm", files) == files[2]
    assert file_for("bug_hunt_1", [Path("26_bug_hunt_2.py"), Path("notes.py")]) is None


def test_two_submissions_for_one_student_are_refused(tmp_path):
    for name in ("s1", "S1_late", "s12"):
        (tmp_path / name).mkdir()
    with pytest.raises(InputError, match="both belong to s1"):
        find_submissions(tmp_path, [Student("s1"), Student("s12")])


def test_marking_a_class(command):
    perfect = {name: right(name) for name in ("relu", "layer_norm", "masks")}
    hand_in("in/学生甲1001", **perfect, bug_hunt_1=hunt("1001", mended=True))
    hand_in("zipped/week 1", relu="from numformer.layers import ReLU", layer_norm=NO_MEAN_TERM)
    shutil.make_archive("in/1002", "zip", "zipped")
    hand_in("in/1003", relu="def (", layer_norm=NO_MEAN_TERM, bug_hunt_1=hunt("x", mended=False))
    Path("in/1004.zip").write_text("no zip")
    hand_in("in/=1+1", masks=right("masks"))
    Path("in/stray.py").touch()
    rows = ["id,name", "1001,学生甲", '1002,"=SUM(1,2)"', "1003,", "1004,@d", "1005,e"]
    Path("roster.csv").write_text("\n".join(rows), encoding="utf-8")

    arguments = ["course", "mark", COURSE, "in", "--out", "out", "--roster", "roster.csv"]
    status, printed = command(*arguments, "--jobs", 2)
    assert status == 0 and "no security sandbox" in printed and "stray.py" in printed

    assert Path("out/marks.csv").read_bytes().startswith(b"\xef\xbb\xbfid,name,total,out of,relu,")
    with open("out/marks.csv", encoding="utf-8-sig", newline="") as file:
        table = list(csv.reader(file))[1:]
    assert [row[:8] for row in table] == [
        ["1001", "学生甲", "10.5", "10.5", "2", "5", "1.5", "2"],
        ["1002", "'=SUM(1,2)", "3", "10.5", "2", "1", "0", "0"],
        ["1003", "", "1", "10.5", "0", "1", "0", "0"],
        ["1004", "'@d", "0", "10.5", "0", "0", "0", "0"],
        ["1005", "e", "0", "10.5", "0", "0", "0", "0"],
        ["'=1+1", "", "1.5", "10.5", "0", "0", "1.5", "0"],
    ]
    assert ["".join(row[8:]) for row in table] == [
        "",
        "relu runs the library's own answer",
        "bug_hunt_1 is a bug hunt that was dealt to another id",
        "1004.zip could not be unpacked: File is not a zip file",
        "nothing was handed in",
        "not on the roster",
    ]
    letter = Path("out/feedback/1002.txt").read_text(encoding="utf-8")
    assert "3 of 10.5 points" in letter and "Diagnosis:" in letter
    assert "own answer" not in letter and str(Path.cwd()) not in letter
    assert len(list(Path("out/feedback").iterdir())) == 6
    summary = " ".join(Path("out/summary.txt").read_text(encoding="utf-8").split())
    assert "- 2 layer_norm LayerNorm.backward: mean term 1 relu SyntaxError" in summary
    assert "is there already" in command(*arguments)[1]


@pytest.mark.slow
def test_a_generated_class_gets_the_expected_marks(command):
    Path("course.ini").write_text(example().replace("seed = ", "seed = 0\n# "))
    expected = make_class(Path("in"), read_course(Path("course.ini")), 4, endless=False)
    assert command("course", "mark", "course.ini", "in", "--out", "out", "--jobs", 1)[0] == 0
    assert disagreements(Path("out/marks.csv"), expected) == []
    assert len({sum(marks.values()) for marks in expected.values()}) > 1


def test_the_gradescope_limits_fit_its_defaults(tmp_path):
    (tmp_path / "course.ini").write_text(example())
    course = replace(read_course(tmp_path / "course.ini"), limits=Limits(3600, 8000))
    limits = gradescope.limits_for(course)
    assert limits.seconds * len(course.points) <= 540 and limits.megabytes <= 600


@pytest.mark.skipif(os.name != "posix", reason="Gradescope runs on Linux")
@pytest.mark.parametrize("id_field", ["email", pytest.param("sid", marks=pytest.mark.slow)])
def test_the_gradescope_zip_in_the_documented_layout(id_field, command):
    assert command("course", "gradescope", COURSE, "--out", "autograder.zip")[0] == 0
    assert "new file" in command("course", "gradescope", COURSE, "--out", "autograder.zip")[1]
    root = Path("autograder").absolute()
    with zipfile.ZipFile("autograder.zip") as archive:
        archive.extractall(root / "source")
        for script in ("setup.sh", "run_autograder"):
            assert archive.getinfo(script).external_attr >> 16 & 0o111 == 0o111
            assert archive.read(script).startswith(b"#!/usr/bin/env bash\n")
            subprocess.run(["bash", "-n", root / "source" / script], check=True)
    shutil.copy(root / "source" / "run_autograder", root)
    (root / "run_autograder").chmod(0o755)
    (root / "results").mkdir()
    users = [{"email": "partner@example.com"}, {"email": "other@example.com", id_field: "s1"}]
    (root / "submission_metadata.json").write_text(json.dumps({"users": users}))
    # This passes only if the numformer that runs it is the one from the zip.
    masks = right("masks") + f"import numformer\nassert {str(root)!r} in numformer.__file__\n"
    files = {"relu": "from numformer.layers import ReLU", "layer_norm": NO_MEAN_TERM}
    hand_in(root / "submission" / "work", **files, masks=masks, bug_hunt_1=hunt("s1", mended=True))

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["./run_autograder"], cwd=root, env=os.environ | {"PATH": path}, check=True)
    results = json.loads((root / "results" / "results.json").read_text())
    assert [(test["name"], test["score"], test["max_score"]) for test in results["tests"]] == [
        ("relu", 2, 2),
        ("layer_norm", 1, 5),
        ("masks", 1.5, 1.5),
        ("bug_hunt_1", 2, 2),
    ]
    assert results["score"] == 6.5
    assert "Diagnosis:" in results["tests"][1]["output"]
    assert results["extra_data"] == {"flags": ["relu runs the library's own answer"]}
