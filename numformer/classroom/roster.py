"""Who is in the class."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from numformer.exercises.syllabus.hunts import canonical
from numformer.support.errors import InputError
from numformer.text.reading.encodings import decode

_ID_COLUMNS = ("id", "student id", "student_id", "sid", "学号", "email")
_NAME_COLUMNS = ("name", "full name", "姓名")


@dataclass(frozen=True)
class Student:
    id: str
    name: str = ""


def read_roster(path: Path, encoding: str | None = None) -> list[Student]:
    """A CSV with a header, as Excel saves it anywhere: with commas, semicolons or tabs."""
    if not path.is_file():
        raise InputError(f"there is no roster {path}")
    text, _ = decode(bytearray(path.read_bytes()), encoding, path)
    text = text.lstrip("\ufeff\r\n")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        table = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}") from None
    header = [canonical(cell) for cell in table[0]] if table else []
    id_column, name_column = (
        next((title for title in titles if title in header), "")
        for titles in (_ID_COLUMNS, _NAME_COLUMNS)
    )
    if not id_column:
        raise InputError(f"{path} needs a first row with a column called id, and perhaps name")

    students: dict[str, Student] = {}
    for number, cells in enumerate(table[1:], start=2):
        row = dict(zip(header, map(str.strip, cells), strict=False))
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
