"""Who is in the class, from a table of your own or from a platform's export."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from numformer.exercises.syllabus.dealing import canonical
from numformer.support.errors import InputError
from numformer.text.reading.files import reading
from numformer.text.reading.tables import read_table

PLAIN, CANVAS, MOODLE, GITHUB = "a plain table", "Canvas", "Moodle", "GitHub Classroom"
_IDS = ("id", "student id", "student_id", "sid", "student number", "id number", "学号")
_EMAILS = ("email", "e-mail", "email address", "e-mail address", "邮箱")
_NAMES = ("name", "full name", "姓名")
# Moodle translates its headers. These are English, German, French, Spanish and Chinese.
MOODLE_MAXIMUM = (
    "maximum grade",
    "bestwertung",
    "note maximale",
    "calificación máxima",
    "最高成绩",
)
MOODLE_STATUS = ("status", "statut", "estado", "状态")


@dataclass(frozen=True)
class Student:
    id: str
    name: str = ""
    other_ids: tuple[str, ...] = field(default=(), compare=False)
    key: str = field(default="", compare=False)  # what stands for them in the platform's download
    row: tuple[str, ...] = field(default=(), compare=False)

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.id, *self.other_ids)


@dataclass(frozen=True)
class Roster:
    platform: str
    header: list[str]
    students: list[Student]
    origin: str  # how it was read, in words
    points_row: tuple[str, ...] = ()  # Canvas's "Points Possible"

    def cell(self, student: Student, *titles: str) -> str:
        return "".join(student.row[column] for column in columns(self.header, *titles)[:1])


def columns(header: Sequence[str], *titles: str) -> list[int]:
    """Where these titles stand, in the order of the titles."""
    found = list(map(canonical, header))
    return [found.index(title) for title in map(canonical, titles) if title in found]


def read_roster(
    path: Path, encoding: str | None = None, id_column: str | None = None, **options: str | None
) -> Roster:
    """A table with a header, in any form that sentence pairs may have."""
    if not path.is_file():
        raise InputError(f"there is no roster {path}")
    with reading(path):
        table = read_table(path, encoding, **options)
    rows = [(0, table.names)] if table.names else []
    rows += [
        (line, [*map(str.strip, cells)]) for line, cells in table.rows if "".join(cells).strip()
    ]
    titles = [id_column] if id_column else [*_IDS, *_EMAILS]
    while rows and not (columns(rows[0][1], *titles) or _platform(rows[0][1]) != PLAIN):
        del rows[0]  # a title above the header
    if not rows or (id_column and not columns(rows[0][1], id_column)):
        wanted = id_column or "id or email. Or name the column of ids with --id-column"
        raise InputError(f"{path} needs a header with a column called {wanted}")
    header, platform = rows[0][1], _platform(rows[0][1])
    for number, cells in rows[1:]:
        if any(cells[len(header) :]):
            raise InputError(
                f"row {number} of {path} has more cells than the header; a name with a comma "
                "needs quotes around it"
            )
    body = {number: (*cells, *[""] * len(header))[: len(header)] for number, cells in rows[1:]}
    ids, names, keys = _layout(platform, header, list(body.values()))
    ids = list(dict.fromkeys([*columns(header, *titles if id_column else ()), *ids]))

    students: dict[str, Student] = {}
    points_row: tuple[str, ...] = ()
    for number, row in body.items():
        if platform == CANVAS and not row[keys[0]] and row[0] in ("", "Points Possible"):
            points_row = row if row[0] else points_row
            continue
        # A platform has other ids for those who lack the first. A table of your own must not.
        needed = ids[:1] if platform == PLAIN or id_column else ids
        if not any(row[column] for column in needed):
            raise InputError(f"row {number} of {path} has no id")
        first, *others = dict.fromkeys(row[column] for column in ids if row[column])
        if canonical(first) in students:
            raise InputError(f"row {number} of {path} repeats the id {first}")
        key = "".join(row[column] for column in keys[:1])
        key = re.sub(r"\D", "", key) if platform == MOODLE else key
        name = ", ".join(row[column] for column in names if row[column])
        students[canonical(first)] = Student(first, name, tuple(others), key, row)
    if not students:
        raise InputError(f"{path} lists no students")
    origin = f"{table.origin}, as {platform}, with ids from the column {header[ids[0]]!r}"
    return Roster(platform, header, list(students.values()), origin, points_row)


def _platform(header: list[str]) -> str:
    if (
        columns(header, "student", "lastname")[:1] == [0]
        and len(columns(header, "id", "section")) == 2
    ):
        return CANVAS
    if columns(header, *MOODLE_MAXIMUM) and columns(header, *MOODLE_STATUS):
        return MOODLE
    return GITHUB if columns(header, "github_username") else PLAIN


def _layout(
    platform: str, header: list[str], rows: list[tuple[str, ...]]
) -> tuple[list[int], list[int], list[int]]:
    """The columns of a student's ids, the best first; of their name; and of the platform's key."""
    if platform == CANVAS:
        ids = columns(header, "sis user id", "sis login id", "integration id", "id")
        return ids, columns(header, "student", "lastname", "firstname"), columns(header, "id")
    if platform == MOODLE:  # who a student is stands between the identifier and the status
        about = range(1, columns(header, *MOODLE_STATUS)[0])
        emails = [column for column in about[1:] if any("@" in row[column] for row in rows)]
        numbers = [column for column in columns(header, *_IDS, "matrikelnummer") if column in about]
        return [*numbers, *emails, 0], list(about[:1]), [0]
    if platform == GITHUB:
        ids = columns(header, "identifier", "roster_identifier", "github_username", *_IDS, *_EMAILS)
        ids += columns(header, "student_repository_name")
        return ids, columns(header, *_NAMES)[:1], columns(header, "github_username")
    return columns(header, *_IDS, *_EMAILS), columns(header, *_NAMES)[:1], []


def file_names(students: Sequence[Student]) -> list[str]:
    """For each id, a name that any file system takes and no other student has."""
    names: dict[str, str] = {}
    for student in students:
        name = base = safe_name(re.sub(r"[^\w@+.-]", "_", student.id)[:60])
        copies = 1
        while canonical(name) in names:
            copies += 1
            name = f"{base}-{copies}"
        names[canonical(name)] = name
    return list(names.values())


def safe_name(text: str) -> str:
    """One part of a path, which cannot lead out of its folder or to one of Windows's devices."""
    name = re.sub(r"[^\w@+.() -]", "_", text)[-60:].strip(". ") or "_"
    return f"_{name}" if re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", name) else name
