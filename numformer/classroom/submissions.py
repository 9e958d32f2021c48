"""Finding each student's work, and each exercise's file within it."""

import os
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from numformer.classroom.roster import Student, file_names
from numformer.exercises.syllabus import file_name
from numformer.exercises.syllabus.hunts import canonical
from numformer.support.errors import InputError

_NOT_WORK = ("__MACOSX", "__pycache__", "site-packages", "venv")
_ENDINGS = (".py", ".py.txt")  # Notepad adds the second, and Windows then hides it
_MOST_UNPACKED = 2**25


class Unreadable(Exception):
    """A zip file that cannot be unpacked. It costs that student only."""


@dataclass(frozen=True)
class Submission:
    student: Student
    path: Path | None  # a folder or a zip file; None if nothing was handed in
    on_roster: bool = True


def find_submissions(folder: Path, roster: list[Student] | None) -> list[Submission]:
    """Each folder or zip is one student's. Its name is their id or, given a roster, contains it."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; unpack the submissions into one")
    entries = [path for path in sorted(folder.iterdir()) if _may_be_work(path.name)]
    handed_in = [path for path in entries if path.is_dir() or path.suffix.lower() == ".zip"]
    if not handed_in:
        raise InputError(f"{folder} should hold a folder or a zip file for each student")
    if loose := [path.name for path in entries if path not in handed_in]:
        warnings.warn(
            f"{len(loose)} file(s), such as {loose[0]}, are in nobody's folder and are not marked",
            stacklevel=2,
        )
    found = {canonical(student.id): Submission(student, None) for student in roster or []}
    spellings = list(zip(roster or [], file_names(roster or []), strict=True))
    for path in handed_in:
        label = path.name if path.is_dir() else path.stem
        owner = _owner(label, spellings)
        student = owner or Student(label)
        earlier = found.get(canonical(student.id))
        if earlier and earlier.path:
            raise InputError(
                f"{earlier.path.name} and {path.name} both belong to {student.id}; "
                f"move the one that does not count out of {folder}"
            )
        found[canonical(student.id)] = Submission(student, path, roster is None or bool(owner))
    return list(found.values())


def _owner(label: str, spellings: list[tuple[Student, str]]) -> Student | None:
    """The student whose id is `label`, or a word in it, as in `2024017_late` or `李2024017`."""
    label = canonical(label)
    for student, spelling in spellings:
        if label in (canonical(student.id), canonical(spelling)):
            return student
    named = [
        student
        for student, _ in spellings
        if re.search(rf"(?<![a-z0-9]){re.escape(canonical(student.id))}(?![a-z0-9])", label)
    ]
    if len(named) > 1:
        raise InputError(f"{label} names both {named[0].id} and {named[1].id}; rename it")
    return named[0] if named else None


@contextmanager
def python_files(path: Path) -> Iterator[list[Path]]:
    """Every Python file in a folder or zip, at any depth. A zip is unpacked for the meantime."""
    if path.is_dir():
        yield _walk(path)
        return
    with tempfile.TemporaryDirectory(prefix="numformer-", ignore_cleanup_errors=True) as place:
        try:
            with zipfile.ZipFile(path) as archive:
                members = [
                    member
                    for member in archive.infolist()
                    if member.filename.lower().endswith(_ENDINGS)
                    and all(map(_may_be_work, re.split(r"[/\\]", member.filename)))
                ]
                if sum(member.file_size for member in members) > _MOST_UNPACKED:
                    raise ValueError("its Python files are too large")
                for member in members:
                    member.filename = member.filename.replace("\\", "/")  # from some Windows tools
                    archive.extract(member, place)
        except Exception as error:  # damage, a password and rare compressions each have their own
            raise Unreadable(f"{path.name} could not be unpacked: {error}") from None
        yield _walk(Path(place))


def file_for(name: str, files: list[Path]) -> Path | None:
    return next(iter(files_for(name, files)), None)


def files_for(name: str, files: list[Path]) -> list[Path]:
    """`02_linear.py` first, then such as `linear.py`, `02_linear (1).py` or `02_linear.py.txt`."""
    pattern = re.compile(rf"(\d+_)?{name}([-_ ]?\(?\d+\)?)?\.py(\.txt)?", re.IGNORECASE)
    candidates = [file for file in files if pattern.fullmatch(file.name)]
    return sorted(candidates, key=lambda f: (f.name != file_name(name), len(f.parts), f))


def _walk(folder: Path) -> list[Path]:
    files = []
    for place, below, names in os.walk(folder):
        below[:] = filter(_may_be_work, below)
        files += [Path(place, name) for name in names if name.lower().endswith(_ENDINGS)]
    return files


def _may_be_work(name: str) -> bool:
    return name == "." or not (name.startswith(".") or name in _NOT_WORK)
