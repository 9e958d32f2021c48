"""From a student's file to its result, by way of another process."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from numformer.exercises.marking.judging import Judging
from numformer.exercises.marking.results import (
    FAILED,
    MISSING,
    NOT_STARTED,
    Mark,
    Result,
    throughout,
)
from numformer.exercises.running.runner import Runner
from numformer.exercises.running.student_file import source_of
from numformer.exercises.starters import is_untouched, ticket_in
from numformer.exercises.syllabus import file_name
from numformer.exercises.syllabus.exercise import Exercise
from numformer.exercises.syllabus.findings import Kind

LARGEST_FILE = 2**20
_PLAINER = {"factor": Kind.FACTOR.value}  # than the checker's name for the mistake


def grade(exercise: Exercise, file: Path | None, runner: Runner) -> Result:
    if file is None or not file.is_file():
        missing = Mark(MISSING, f"There is no file {file_name(exercise.name)}.")
        return throughout(exercise, None, missing)
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise OSError(0, f"it is larger than the limit of {LARGEST_FILE // 2**20} MB")
        source = source_of(file.read_bytes())
    except OSError as error:
        unread = Mark(FAILED, f"{file.name}: {error.strerror}.", "the file cannot be read")
        return replace(throughout(exercise, file, unread), runs=False)
    if is_untouched(exercise, source):
        has_report = exercise.suspect and not exercise.quiet
        return throughout(exercise, file, Mark(NOT_STARTED, to_diagnose=0 if has_report else None))
    notes = runner.run(exercise, file, None)
    with np.errstate(all="ignore"):
        result = Judging(exercise, notes, runner.limits.seconds).result(file)
    if exercise.ticket and not result.passed and ticket_in(source)[0] not in ("", exercise.ticket):
        note = f"This file was dealt to another id, and is checked against {exercise.student}'s."
        return replace(result, notes=(*result.notes, note))
    return result


def diagnosed(result: Result, runner: Runner) -> Result:
    """With the gradient checker's report on a wrong backward. The marks stay as they are."""
    marks = dict(result.marks)
    for part, mark in result.marks.items():
        if mark.to_diagnose is not None and result.file:
            notes = runner.run(result.exercise, result.file, mark.to_diagnose)
            report = notes.about.get("report", {})
            if report.get("failed") is True:
                found = dict.fromkeys(map(str, report.get("kinds", ())))
                kinds = ", ".join(_PLAINER.get(kind, kind) for kind in found)
                target = result.exercise.probes[mark.to_diagnose].target
                mistake = f"{target}.backward: {kinds}" if kinds else mark.mistake
                marks[part] = replace(mark, text=str(report.get("text")), mistake=mistake)
    return replace(result, marks=marks)
