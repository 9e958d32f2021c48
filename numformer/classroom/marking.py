"""Marking one submission, and a whole class on all cores."""

import os
import queue
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from numformer.classroom.course_file import Course
from numformer.classroom.roster import Student
from numformer.classroom.submissions import Submission, Unreadable, files_for, python_files
from numformer.exercises.marking.grader import PASSED, Grader, Result
from numformer.exercises.running.runner import Runner
from numformer.exercises.starters import TICKET, is_untouched
from numformer.exercises.syllabus import exercise_named

OTHER_HUNT = "is a bug hunt that was dealt to another id"
SEVERAL_FILES = "was handed in as several files that differ"


@dataclass(frozen=True)
class Marked:
    course: Course
    student: Student
    results: list[Result]
    remark: str = ""  # about the submission as a whole

    def points(self, result: Result) -> float:
        passed = [part for part, mark in result.marks.items() if mark.state == PASSED]
        return round(sum(self.course.worth(result.exercise.name, part) for part in passed), 4)

    @property
    def total(self) -> float:
        return round(sum(map(self.points, self.results)), 4)

    @property
    def flags(self) -> list[str]:
        return [f"{r.exercise.name} {flag}" for r in self.results for flag in r.flags]


def mark_class(
    course: Course,
    submissions: Sequence[Submission],
    jobs: int | None = None,
    on_marked: Callable[[Marked], None] = lambda marked: None,
) -> list[Marked]:
    """Each thread only waits on a process of its own, and compares small arrays."""
    jobs = min(jobs or _cores(), len(submissions))
    idle: queue.SimpleQueue[Runner] = queue.SimpleQueue()

    def mark(submission: Submission) -> Marked:
        runner = idle.get()
        try:
            return mark_submission(course, submission, runner)
        finally:
            idle.put(runner)

    with ExitStack() as stack:
        for _ in range(jobs):
            idle.put(stack.enter_context(Runner(course.limits)))
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)  # after Ctrl-C, start nobody else
        futures = [pool.submit(mark, submission) for submission in submissions]
        for future in as_completed(futures):
            on_marked(future.result())
    return [future.result() for future in futures]


def mark_submission(
    course: Course,
    submission: Submission,
    runner: Runner,
    may_diagnose: Callable[[], bool] = lambda: True,
) -> Marked:
    """All marks come first, so that running out of time can cost only diagnoses."""
    grader = Grader(runner, course.seed, submission.student.id)
    remark = "" if submission.on_roster else "not on the roster"
    with ExitStack() as stack:
        files: list[Path] = []
        try:
            if submission.path is None:
                raise Unreadable("nothing was handed in")
            files = stack.enter_context(python_files(submission.path))
        except Unreadable as reason:
            remark = str(reason)
        results = [_grade(grader, name, files_for(name, files)) for name in course.points]
        results = [
            grader.diagnosed(r) if OTHER_HUNT not in r.flags and may_diagnose() else r
            for r in map(_checking_ticket, results)
        ]
    return Marked(course, submission.student, results, remark)


def _grade(grader: Grader, name: str, files: list[Path]) -> Result:
    """A starter must not hide the work that lies beside it. Between two attempts, say which."""
    if len(files) < 2:
        return grader.grade(name, files[0] if files else None)
    exercise = exercise_named(name, grader.seed, grader.student)
    attempts: dict[bytes, Path] = {}
    for file in files:
        with suppress(OSError), open(file, "rb") as opened:
            if not is_untouched(exercise, source := opened.read(2**20)):
                attempts.setdefault(source, file)
    chosen, *others = attempts.values() or files[:1]
    result = grader.grade(name, chosen)
    if not others:
        return result
    top = os.path.commonpath(files)
    marked, *left = (file.relative_to(top).as_posix() for file in (chosen, *others))
    note = f"{marked} was marked, and not {', '.join(left)}."
    return replace(result, flags=(*result.flags, SEVERAL_FILES), notes=(*result.notes, note))


def ticket_in(file: Path | None) -> str | None:
    """The code that a personal bug hunt was handed out with, if it is still there."""
    if file is not None and file.is_file():
        with suppress(OSError), open(file, encoding="utf-8", errors="replace") as opened:
            if found := re.search(rf"^{TICKET}(\w+)", opened.read(2**16), re.MULTILINE):
                return found[1]
    return None


def _checking_ticket(result: Result) -> Result:
    """It may be a friend's file, or a mistyped id. Either way a person should decide."""
    if not result.exercise.ticket or ticket_in(result.file) in (None, result.exercise.ticket):
        return result
    note = "This file was dealt to another id, and was marked against the hunt for yours."
    return replace(result, flags=(*result.flags, OTHER_HUNT), notes=(*result.notes, note))


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # in a container, fewer than cpu_count
    return len(affinity(0)) if affinity else os.cpu_count() or 1
