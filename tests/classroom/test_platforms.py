"""From each platform's download and roster, to a gradebook that it imports."""

# ruff: noqa: E501

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numformer.support.files import as_cell
from tests.classroom.builders import WEEK, inside, mark, rows, totals, work, write, zipped

POINTS = "relu = 2,bug_hunt_1 = 3"
ADA, BEN = (work(number, "relu", "bug_hunt_1") for number in ("2024001", "2024002"))
CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section,Week 1 (9001),Exam (9002),Final Score
,,,,,Manual Posting,,
    Points Possible,,,,,5.00,50.00,(read only)
"Quill, Ada",501101,2024001,ada@uni.example,A,,41,82
"Marlo, Ben",501102,2024002,ben@uni.example,A,1.00,,
=Tessel,501103,,cy@uni.example,A,4.50,,
"""
MOODLE = """\ufeffIdentifier,"Full name","ID number","Email address",Status,Grade,"Maximum Grade",\
"Last modified (grade)","Feedback comments"
"Participant 77000","Ada Quill",2024001,ada@uni.example,"Submitted for grading",,10.00,-,"- good"
"Participant 77001","Ben Marlo",2024002,ben@uni.example,"Submitted for grading - 2 hours late",,10.00,-,
"Participant 77002","Cy Tessel",,cy@uni.example,"No submission - Assignment is overdue by: 1 day",,10.00,-,
"""
GITHUB = '"identifier","github_username","github_id","name"\n"2024001","Ada-Quill","1",""\n'
GITHUB += '"2024002","ben-marlo","2",""\n"2024003","","",""\n'


def test_canvas_files_and_zips_straight_from_the_download(command):
    again = {name.replace(".py", "-1.py"): text for name, text in ADA.items()}
    again["03_relu-1.py"] += "import helpers\n"
    files = inside("quillada_501101_7890000_", again | {"helpers-1.py": ""})
    files |= {"marloben_LATE_501102_7890001_week1.zip": zipped(BEN), "dunn_501199_link.html": ""}
    write(".", {"submissions.zip": zipped(files)})
    marked, printed = mark(command, POINTS, {}, CANVAS, download="submissions.zip")
    assert totals(marked) == {"2024001": 5, "2024002": 5, "cy@uni.example": 0, "501199": 0}
    assert [row["late"] + row["flags"] for row in marked.values()] == ["", "late", "", ""]
    assert "Late, with no points taken off" in printed and "501199: not on the roster" in printed
    assert Path("out/gradebook.csv").read_bytes().decode().splitlines() == [
        "Student,ID,SIS User ID,SIS Login ID,Section,Week 1 (9001)",
        "    Points Possible,,,,,5",
        '"Quill, Ada",501101,2024001,ada@uni.example,A,5',
        '"Marlo, Ben",501102,2024002,ben@uni.example,A,5',
        "'=Tessel,501103,,cy@uni.example,A,4.50",  # a blank would clear the grade
    ]


@pytest.mark.parametrize(
    ("roster", "flags", "column"),
    [
        (CANVAS, ["--column", "exam"], ["Exam (9002)", "50", "20"]),
        (CANVAS.replace("Week 1", "Week 10"), [], ["Week 1", "5", "2"]),
        (CANVAS.replace(",", ";").replace("5.00", "2,50"), [], ["Week 1 (9001)", "2.5", "1"]),
    ],
    ids=["named, and scaled", "new", "semicolons"],
)
def test_the_column_of_canvass_gradebook(roster, flags, column, command):
    mark(command, POINTS, {"quillada_501101_1_03_relu.py": ADA["03_relu.py"]}, roster, *flags)
    assert [row[-1] for row in rows("out/gradebook.csv")[:3]] == column


def test_a_column_that_canvas_lacks_is_refused_before_the_work(command):
    write(".", {"course.ini": WEEK + "relu = 1", "roster": CANVAS, "in/a_501101_1_b.py": ""})
    flags = ["--roster", "roster", "--column", "Week 2", "--out", "out"]
    status, printed = command("course", "mark", "course.ini", "in", *flags)
    assert status == 1 and "Week 1 (9001), Exam (9002)" in printed and not Path("out").exists()


@pytest.mark.parametrize("folder", ["_/", "/", "_"], ids=["older", "newer", "without folders"])
def test_moodle(folder, command):
    files = inside(f"Ada Quill_77000_assignsubmission_file{folder}", {"week1.zip": zipped(ADA)})
    files |= inside(f"Ben Marlo_77001_assignsubmission_file{folder}", BEN)
    files["Ben Marlo_77001_assignsubmission_onlinetext/onlinetext.html"] = "<p>Sorry"
    marked, printed = mark(command, POINTS, files, MOODLE)
    assert [row["late"] + row["flags"] for row in marked.values()] == ["", "2 hours late", ""]
    wanted = rows("roster.csv")
    wanted[1][5] = wanted[2][5] = "10"
    assert rows("out/gradebook.csv") == wanted and "scaled from 5 points to its 10" in printed


def test_moodle_in_german_with_no_student_numbers(command):
    roster = "ID,Vollständiger Name,E-Mail-Adresse,Status,Bewertung,Bestwertung\n"
    roster += 'Teilnehmer/in77000,Ada Quill,ada@uni.example,Abgegeben - 5 Minuten später,,"5,00"\n'
    marked, _ = mark(command, POINTS, inside("Ada Quill_77000_assignsubmission_file/", ADA), roster)
    row = marked["ada@uni.example"]
    assert (row["total"], row["late"]) == ("5", "5 Minuten später")
    assert row["flags"] == "bug_hunt_1 was dealt to 2024001, who is not on the roster"
    assert rows("out/gradebook.csv")[1][::4] == ["Teilnehmer/in77000", "5"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "Identifier,Full name,Status,Grade,Maximum Grade,Grade can be changed",
            "Participant 77000,Ada,Draft (not submitted),,5,No",
        ),
        (
            "ID,Vollständiger Name,Status,Bewertung,Bestwertung,Bewertung kann geändert werden",
            "Teilnehmer/in77000,Ada,Entwurf (nicht abgegeben),,5,Nein",
        ),
    ],
)
def test_a_draft_and_a_locked_grade_are_noted(header, row, command):
    files = inside("Ada_77000_assignsubmission_file/", ADA)
    _, printed = mark(command, "relu = 5", files, f"{header}\n{row}\n")
    assert "as a draft; the grade is locked" in printed


def test_github_classroom_in_the_folder_that_cloning_makes(command):
    files = inside("week-1-submissions/week-1-ada-quill/", ADA | {".git/hooks/relu.py": "1 / 0"})
    files |= inside("week-1-submissions/week-1-ben-marlo/", BEN)
    marked, printed = mark(command, POINTS, files, GITHUB)
    assert totals(marked) == {"2024001": 5, "2024002": 5, "2024003": 0}
    assert "named week-1-USERNAME" in printed
    assert [row[-1] for row in rows("out/gradebook.csv")] == ["points_awarded", "5", "5", ""]


def test_github_classrooms_table_of_grades_tells_who_was_late(command):
    roster = "github_username,roster_identifier,submission_timestamp,points_awarded\n"
    roster += "ada,2024001,2027-01-31 22:59:30 UTC,0\nben,2024002,2027-02-01 00:29:00 UTC,0\n"
    files = inside("w-ada/", ADA) | inside("w-ben/", BEN)
    write(".", {"course.ini": WEEK.replace("[p", "due = 2027-01-31 23:59 +01:00\n[p") + "relu = 2"})
    write(".", inside("in/", files) | {"roster": roster})
    command("course", "mark", "course.ini", "in", "--roster", "roster", "--out", "out")
    assert [row[-1] for row in rows("out/marks.csv")] == ["late", "", "1:30:00 late"]
    assert [row[-1] for row in rows("out/gradebook.csv")] == ["points_awarded", "2", "2"]


@given(st.text(st.sampled_from('=+-@＝;" \t\r\n李a1')))
def test_no_cell_can_become_a_formula(text):
    assert not any(piece.lstrip(' "')[:1] in [*"=+-@＝\t\r"] for piece in as_cell(text).split(";"))
    assert as_cell(text).replace("'", "").split() == text.split()
