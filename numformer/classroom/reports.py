"""What marking leaves behind: the table of marks, a letter to each student, and a summary."""

import csv
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from numformer.classroom.course_file import Course
from numformer.classroom.marking import Marked
from numformer.classroom.roster import file_names
from numformer.exercises.marking import feedback
from numformer.exercises.marking.results import FAILED, MISSING, NOT_STARTED, PASSED
from numformer.support.files import as_cell

MOST_MISTAKES = 15


def write_reports(course: Course, marked: Sequence[Marked], summary: str, out: Path) -> None:
    (out / "feedback").mkdir(parents=True, exist_ok=True)
    # Without the byte order mark of utf-8-sig, Excel reads the file in the local code page.
    with open(out / "marks.csv", "w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(_table(course, marked))
    names = file_names([each.student for each in marked])
    texts = {f"feedback/{name}.txt": letter(each) for name, each in zip(names, marked, strict=True)}
    for name, text in (texts | {"summary.txt": summary}).items():
        (out / name).write_text(text, encoding="utf-8", errors="replace")


def _table(course: Course, marked: Sequence[Marked]) -> list[list[str]]:
    rows = [["id", "name", "total", "out of", *course.points, "flags", "remark", "late"]]
    for each in marked:
        numbers = [each.total, course.total, *map(each.points, each.results)]
        first = map(as_cell, [each.student.id, each.student.name])
        last = map(as_cell, [" | ".join(each.flags), each.remark, each.late])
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
            title = name + f" (see {result.exercise.tutorial})" * bool(result.exercise.tutorial)
            explanations.append(f"{title}\n{'-' * len(title)}\n{details}")
    heading += [f"Note: {marked.remark}."] * bool(marked.remark)
    return "\n\n".join(["\n".join(heading), "\n".join(rows), *explanations]) + "\n"


def summary(
    course: Course, marked: Sequence[Marked], strays: Sequence[str], assumed: Sequence[str]
) -> str:
    """What needs a person comes first."""
    totals = [each.total for each in marked if each.has_work] or [0]
    concerns = [f"{name}: is in nobody's folder, and was not marked" for name in strays]
    for each in sorted(marked, key=lambda each: each.has_work):
        blank = "; gets no mark in the gradebook" * (not each.has_work)
        concerns += [f"{each.student.id}: {each.remark}{blank}"] * bool(each.remark)
    concerns += [f"{each.student.id}: {flag}" for each in marked for flag in each.flags]
    sections = {
        "To look at": concerns or ["Nothing."],
        "Late, with no points taken off": [f"{e.student.id}: {e.late}" for e in marked if e.late],
        course.title: [
            f"{sum(each.has_work for each in marked)} submissions hold work. Of "
            f"{course.total:g} points, their mean is {statistics.mean(totals):.1f}, the median "
            f"{statistics.median(totals):g}, the lowest {min(totals):g} and the highest "
            f"{max(totals):g}.",
            *assumed,
        ],
        "Commonest mistakes, by number of students": _mistakes(marked) or ["None."],
        "Students who passed": _pass_counts(course, marked),
    }
    blocks = [
        "\n".join([title, "-" * len(title), *lines]) for title, lines in sections.items() if lines
    ]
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
        parts = results[0].exercise.parts
        counts = [str(sum(r.marks[part].state == PASSED for r in results)) for part in parts]
        forward, backward = counts if len(parts) == 2 else ("-", "-")
        untried = sum(result.is_all(MISSING, NOT_STARTED) for result in results)
        passed = sum(result.passed for result in results)
        lines.append(f"{name:21}{passed:5}{forward:>9}{backward:>10}{untried:12}")
    return lines
