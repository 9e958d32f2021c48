"""The class's totals, in the form in which the roster came, for the platform to import."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from numformer.classroom.course_file import Course
from numformer.classroom.marking import Marked
from numformer.classroom.roster import CANVAS, GITHUB, MOODLE, MOODLE_MAXIMUM, Roster, columns
from numformer.exercises.syllabus.dealing import canonical
from numformer.support.errors import InputError
from numformer.support.files import as_cell

_CANVAS_ASSIGNMENT = re.compile(r"(.*) \((\d+)\)")
_MOODLE_FEEDBACK = ("feedback comments", "feedback als kommentar", "feedback par commentaires")


@dataclass(frozen=True)
class Gradebook:
    """Which of the roster's columns are kept, and which takes the mark."""

    roster: Roster
    kept: list[int]
    column: int  # of the roster, or one past its last
    title: str
    total: float  # the course's
    out_of: float  # the platform's

    def describe(self) -> str:
        is_new = self.column == len(self.roster.header)
        text = f"The gradebook is for {self.roster.platform}, with the marks in "
        text += f"{'a new' if is_new else 'the'} column {self.title!r}"
        if is_new and self.roster.platform == CANVAS:
            text += ", which makes a new assignment; --column names one that is there"
        scaled = f". They are scaled from {self.total:g} points to its {self.out_of:g}."
        return text + ("." if self.out_of == self.total else scaled)

    def write(self, marked: Sequence[Marked], path: Path) -> None:
        """Whoever has no work that could be read keeps what they had, which is not a 0."""
        roster = self.roster
        rows = [self._row(roster.header, self.title)]
        if roster.platform == CANVAS:
            rows += [
                self._row(["    Points Possible", *[""] * len(roster.header)], f"{self.out_of:g}")
            ]
        for student, each in zip(roster.students, marked, strict=False):  # strangers come last
            mark = each.total * self.out_of / self.total if self.total else 0
            shown = f"{round(mark, 2):.10g}" if each.has_work else None
            rows.append(self._row(list(map(self._guarded, enumerate(student.row))), shown))
        # Excel needs a byte order mark, and Moodle allows one. Canvas takes it for part of a title.
        encoding = "utf-8" if roster.platform == CANVAS else "utf-8-sig"
        with open(path, "w", encoding=encoding, errors="replace", newline="") as file:
            csv.writer(file).writerows(rows)

    def _row(self, cells: Sequence[str], mark: str | None) -> list[str]:
        cells = [*cells, ""]
        return [mark if c == self.column and mark is not None else cells[c] for c in self.kept]

    def _guarded(self, cell: tuple[int, str]) -> str:
        """Moodle's "-" for no date, and the instructor's own comments, must go back unchanged."""
        column, text = cell
        is_kept = text == "-" or column in columns(self.roster.header, *_MOODLE_FEEDBACK)
        return text if is_kept else as_cell(text)


def plan_gradebook(course: Course, roster: Roster, wanted: str = "") -> Gradebook:
    header, width = roster.header, len(roster.header)
    book = Gradebook(roster, [*range(width + 1)], width, wanted or "total", *[course.total] * 2)
    if roster.platform == MOODLE:
        maximum = columns(header, *MOODLE_MAXIMUM)[0]
        book = replace(book, kept=[*range(width)], column=maximum - 1, title=header[maximum - 1])
        return replace(book, out_of=_number(roster.students[0].row[maximum]) or course.total)
    if roster.platform == CANVAS:
        column = _assignment(header, wanted or course.title, is_needed=bool(wanted))
        kept = [*range(columns(header, "section")[0] + 1), column]
        out_of = _number("".join(roster.points_row[column : column + 1])) or course.total
        title = [*header, course.title][column]
        return replace(book, kept=kept, column=column, title=title, out_of=out_of)
    title = wanted or ("points_awarded" if roster.platform == GITHUB else "total")
    for column in columns(header, title):
        return replace(book, kept=[*range(width)], column=column, title=header[column])
    return replace(book, title=title)


def _assignment(header: list[str], title: str, is_needed: bool) -> int:
    """Canvas's column for an assignment is "Week 1 (9001)"."""
    there = {c: found for c, t in enumerate(header) if (found := _CANVAS_ASSIGNMENT.fullmatch(t))}
    fitting = [c for c, f in there.items() if canonical(title) in map(canonical, f.group(0, 1, 2))]
    if len(fitting) > 1 or (is_needed and not fitting):
        choice = ", ".join(header[column] for column in fitting or there) or "none"
        raise InputError(f"give --column one of the roster's assignments, not {title!r}: {choice}")
    return fitting[0] if fitting else len(header)


def _number(text: str) -> float:
    """With either decimal mark, and perhaps the other between thousands. 0 if it is no number."""
    found = re.fullmatch(r"(\d[\d.,\s]*?)(?:[.,](\d{1,2}))?", text)
    return float(f"{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}") if found else 0
