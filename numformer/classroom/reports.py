"""What marking leaves behind: the table of marks, a letter to each student, and a summary."""

import csv
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from numformer.classroom.course_file import Course
from numformer.classroom.marking import Marked
from numformer.classroom.roster import file_names
from numformer.exercises.marking import feedback
from numformer.exercises.marking.grader import FAILED, MISSING, NOT_STARTED, PASSED
from numformer.exercises.syllabus import exercise_named

MOST_MISTAKES = 15


def write_reports(course: Course, marked: Sequence[Marked], out: Path) -> None:
    (out / "feedback").mkdir(parents=True, exist_ok=True)
    # Without the byte order mark of utf-8-sig, Excel reads the file in the local code page.
    with open(out / "marks.csv", "w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(_table(course, marked))
    names = file_names([each.student for each in marked])
    texts = {f"feedback/{name}.txt": letter(each) for name, each in zip(names, marked, strict=True)}
    for name, text in (texts | {"summary.txt": summary(course, marked)}).items():
        (out / name).write_text(text, encoding="utf-8", errors="replace")


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell that begins with = + - or @, unless an apostrophe comes first.

    Where the list separator is a semicolon, Excel begins a new cell after each of those too.
    """
    return re.sub(r"""(^|;)(?=[ "]*[-=+@＝＋－＠])""", r"\1'", " ".join(cell.split()))


def _table(course: Course, marked: Sequence[Marked]) -> list[list[str]]:
    rows = [["id", "name", "total", "out of", *course.points, "flags", "remark"]]
    for each in marked:
        numbers = [each.total, course.total, *map(each.points, each.results)]
        first = map(as_text, [each.student.id, each.student.name])
        last = map(as_text, [" | ".join(each.flags), each.remark])
        rows.append([*first, *(f"{number:.10g}" for number in numbers), *last])
    return rows


def letter(marked: Marked) -> str:
    """A student's feedback. Flags are for the instructor, and are not in it."""
    course, student = marked.course, marked.student
    who = f"{student.name} ({student.id})" if student.name else student.id
    heading = [course.title, f"{who}: {marked.total:g} of {course.total:g} points"]
    rows, explanations = [], []
    for result in marked.results:
        name = result.exercise.name
        score = f"{marked.points(result):g} / {course.points[name]:g}"
        rows.append(f"{name:21}{score:>11}   {feedback.status(result)}")
        if not result.is_all(MISSING) and (details := feedback.details(result)):
            title = f"{name} (see {result.exercise.tutorial})"
            explanations.append(f"{title}\n{'-' * len(title)}\n{details}")
    heading += [f"Note: {marked.remark}."] * bool(marked.remark)
    return "\n\n".join(["\n".join(heading), "\n".join(rows), *explanations]) + "\n"


def summary(course: Course, marked: Sequence[Marked]) -> str:
    totals = [each.total for each in marked]
    sections = {
        course.title: [
            f"{len(marked)} students. Of {course.total:g} points, the mean is "
            f"{statistics.mean(totals):.1f}, the median {statistics.median(totals):g}, the lowest "
            f"{min(totals):g} and the highest {max(totals):g}."
        ],
        "Commonest mistakes, by number of students": _mistakes(marked) or ["None."],
        "Students who passed": _pass_counts(course, marked),
        "To look at": [
            f"{each.student.id}: {concern}"
            for each in marked
            for concern in filter(None, [each.remark, *each.flags])
        ]
        or ["Nothing."],
    }
    blocks = ["\n".join([title, "-" * len(title), *lines]) for title, lines in sections.items()]
    return "\n\n".join(blocks) + "\n"


def _mistakes(marked: Sequence[Marked]) -> list[str]:
    counts = Counter(
        (result.exercise.name, mistake)
        for each in marked
        for result in each.results
        # A syntax error fails both parts, and is one mistake.
        for mistake in dict.fromkeys(m.mistake for m in result.marks.values() if m.state == FAILED)
    )
    return [
        f"{count:5}  {name:21}{mistake}"
        for (name, mistake), count in counts.most_common(MOST_MISTAKES)
    ]


def _pass_counts(course: Course, marked: Sequence[Marked]) -> list[str]:
    lines = [f"{'':21}{'all':>5}{'forward':>9}{'backward':>10}{'no attempt':>12}"]
    for index, name in enumerate(course.points):
        results = [each.results[index] for each in marked]
        parts = exercise_named(name).parts
        counts = [str(sum(r.marks[part].state == PASSED for r in results)) for part in parts]
        forward, backward = counts if len(parts) == 2 else ("-", "-")
        untried = sum(result.is_all(MISSING, NOT_STARTED) for result in results)
        passed = sum(result.passed for result in results)
        lines.append(f"{name:21}{passed:5}{forward:>9}{backward:>10}{untried:12}")
    return lines
