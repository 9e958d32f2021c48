"""Who is in the class."""

import re
from dataclasses import dataclass
from pathlib import Path

from numformer.exercises.syllabus.hunts import canonical
from numformer.support.errors import InputError
from numformer.text.reading.files import reading
from numformer.text.reading.tables import read_table

_ID_COLUMNS = ("id", "student id", "student_id", "sid", "学号", "email")
_NAME_COLUMNS = ("name", "full name", "姓名")


@dataclass(frozen=True)
class Student:
    id: str
    name: str = ""


def read_roster(path: Path, encoding: str | None = None) -> list[Student]:
    """A table with a header, in any form that sentence pairs may have."""
    if not path.is_file():
        raise InputError(f"there is no roster {path}")
    with reading(path):
        rows = [(line, [*map(str.strip, cells)]) for line, cells in read_table(path, encoding).rows]
    while rows and not set(map(canonical, rows[0][1])) & set(_ID_COLUMNS):  # titles
        del rows[0]
    if not rows:
        raise InputError(f"{path} needs a header with a column called id, and perhaps name")
    header = [canonical(cell) for cell in rows[0][1]]
    id_column, name_column = (
        next((title for title in titles if title in header), "")
        for titles in (_ID_COLUMNS, _NAME_COLUMNS)
    )

    students: dict[str, Student] = {}
    for number, cells in rows[1:]:
        if any(cells[len(header) :]):
            raise InputError(
                f"row {number} of {path} has more cells than the header; a name with a comma "
                "needs quotes around it"
            )
        row = dict(zip(header, cells, strict=False))
        student = Student(row.get(id_column, ""), row.get(name_column, "") if name_column else "")
        if not any(row.values()):
            continue
        if not student.id or canonical(student.id) in students:
            fault = f"repeats the id {student.id}" if student.id else "has no id"
            raise InputError(f"row {number} of {path} {fault}")
        students[canonical(student.id)] = student
    if not students:
        raise InputError(f"{path} lists no students")
    return list(students.values())


def file_names(students: list[Student]) -> list[str]:
    """For each id, a name that any file system takes and no other student has."""
    names: dict[str, str] = {}
    for student in students:
        base = re.sub(r"[^\w@+.-]", "_", student.id)[:60].strip(".") or "_"
        if re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", base):  # Windows's devices
            base = f"_{base}"
        name, copies = base, 1
        while canonical(name) in names:
            copies += 1
            name = f"{base}-{copies}"
        names[canonical(name)] = name
    return list(names.values())
