"""The autograder zip for Gradescope, and what runs inside it.

Gradescope unpacks the zip into /autograder/source, runs setup.sh once, and copies run_autograder
to /autograder. Each run finds the student's files in submission/, and must write
results/results.json.
"""

import json
import sys
import time
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numformer
from numformer.classroom.course_file import Course, read_course
from numformer.classroom.marking import Marked, mark_submission, ticket_in
from numformer.classroom.roster import Student
from numformer.classroom.submissions import Submission, file_for, python_files
from numformer.exercises.marking import feedback
from numformer.exercises.running.runner import Limits, Runner
from numformer.exercises.syllabus import exercise_named
from numformer.exercises.syllabus.hunts import POOLS
from numformer.support.errors import InputError
from numformer.support.files import atomic_write

# What may be used of Gradescope's default ten minutes and 768 MB. The rest is for Python itself.
SECONDS, MEGABYTES = 500, 512

_SETUP = """\
#!/usr/bin/env bash
set -euo pipefail
python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' || {
    echo "numformer needs Python 3.10 or newer: choose the base image Ubuntu 22.04 or later" >&2
    exit 1
}
if ! python3 -c 'import ensurepip' 2>/dev/null; then
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install -y python3-venv
fi
venv="$(cd "$(dirname "$0")" && pwd)/venv"
python3 -m venv "$venv"
"$venv/bin/python" -m pip install "numpy>=1.26"
"""
_RUN = """\
#!/usr/bin/env bash
set -euo pipefail
root="$(cd "$(dirname "$0")" && pwd)"
python="$root/source/venv/bin/python"
[ -x "$python" ] || python=python3
cd "$root/source"
OPENBLAS_NUM_THREADS=1 exec "$python" -m numformer.classroom.gradescope "$root"
"""


def write_autograder(course_file: Path, out: Path) -> None:
    read_course(course_file)  # a mistake should show now, not at the first submission
    if out.exists() or not out.parent.is_dir():
        raise InputError(f"--out must name a new file in a folder that exists, not {out}")
    package = Path(numformer.__file__).parent
    with atomic_write(out) as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, contents: bytes, mode: int = 0o644) -> None:
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # Unix, or a zip made on Windows would lose the mode
            member.external_attr = (0o100000 | mode) << 16
            archive.writestr(member, contents, zipfile.ZIP_DEFLATED)

        add("setup.sh", _SETUP.encode(), 0o755)
        add("run_autograder", _RUN.encode(), 0o755)
        add("course.ini", course_file.read_bytes())
        for path in sorted(package.rglob("*.py")):
            add(path.relative_to(package.parent).as_posix(), path.read_bytes())


def limits_for(course: Course) -> Limits:
    """So tight that a student whose every exercise runs for ever still gets a result."""
    seconds = min(course.limits.seconds, SECONDS // len(course.points))
    return replace(
        course.limits, seconds=seconds, megabytes=min(course.limits.megabytes, MEGABYTES)
    )


def run(root: Path) -> None:
    start = time.monotonic()
    course = read_course(root / "source" / "course.ini")
    limits = limits_for(course)
    submission = Submission(_student(root, course), root / "submission")
    with Runner(limits) as runner:
        marked = mark_submission(
            course, submission, runner, lambda: time.monotonic() - start < SECONDS - limits.seconds
        )
    for flag in marked.flags:
        print(f"To look at: {flag}")  # Gradescope shows standard output to instructors only
    results = _results(marked) | {"execution_time": round(time.monotonic() - start)}
    (root / "results").mkdir(exist_ok=True)
    (root / "results" / "results.json").write_text(json.dumps(results, indent=2), encoding="utf-8")


def _student(root: Path, course: Course) -> Student:
    """Of the ids that Gradescope has for the submitters, the one that their hunts were dealt to."""
    ids: list[str] = []
    with suppress(OSError, ValueError):
        metadata = json.loads((root / "submission_metadata.json").read_text(encoding="utf-8"))
        users = metadata.get("users") or []  # none when an instructor tests the autograder
        ids = [str(user[key]) for user in users for key in ("email", "sid") if user.get(key)]
    with python_files(root / "submission") as files:
        tickets = {name: ticket_in(file_for(name, files)) for name in POOLS}

    def fit(student: str) -> int:
        return sum(exercise_named(n, course.seed, student).ticket == t for n, t in tickets.items())

    return Student(max(ids, key=fit, default=""))


def _results(marked: Marked) -> dict[str, Any]:
    # Flags go in no hidden test, since any hidden test also hides the total from the student.
    tests = []
    for number, result in enumerate(marked.results, start=1):
        name = result.exercise.name
        tests.append(
            {
                "name": name,
                "number": str(number),
                "score": marked.points(result),
                "max_score": marked.course.points[name],
                "output": f"{feedback.status(result)}\n\n{feedback.details(result)}".strip(),
                "visibility": "visible",
            }
        )
    return {
        "score": marked.total,
        "output": f"{marked.course.title}: {marked.total:g} of {marked.course.total:g} points",
        "stdout_visibility": "hidden",
        "extra_data": {"flags": marked.flags},
        "tests": tests,
    }


if __name__ == "__main__":
    run(Path(sys.argv[1]))
