"""From the notes of a student's process to marks. No code of the student's runs here."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from numformer.exercises.running import as_json
from numformer.exercises.running.integrity import FINITE_DIFFERENCES, measured_rather_than_derived
from numformer.exercises.running.runner import Notes, Runner
from numformer.exercises.starters import is_untouched
from numformer.exercises.syllabus import exercise_named, file_name
from numformer.exercises.syllabus.exercise import BACKWARD, FORWARD, STYLE, Exercise, Probe, Seen
from numformer.exercises.syllabus.findings import nature
from numformer.exercises.syllabus.probes import STAND_IN
from numformer.gradcheck.replay.calling import input_names

PASSED, FAILED, UNWRITTEN, WAITING = "passed", "FAILED", "not written", "waits for forward"
NOT_STARTED, MISSING = "not started", "missing"
_LARGEST_FILE = 2**20
_PLAINER = {"factor": "off by a constant factor"}  # than the checker's name for the mistake


@dataclass(frozen=True)
class Mark:
    state: str
    text: str = ""  # for the student
    mistake: str = ""  # a short label, which is the same for everyone who made this mistake
    setting: str = ""  # what was being run
    printed: str = ""
    to_diagnose: int | None = None  # the probe that the gradient checker should look into


@dataclass(frozen=True)
class Result:
    exercise: Exercise
    file: Path | None
    marks: dict[str, Mark]  # by part
    flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return all(mark.state == PASSED for mark in self.marks.values())


class Grader:
    """Marks one student's files. `seed` and `student` say which bug hunts are theirs."""

    def __init__(self, runner: Runner, seed: str = "", student: str = "") -> None:
        self.runner, self.seed, self.student = runner, seed, student

    def grade(self, name: str, file: Path | None) -> Result:
        exercise = exercise_named(name, self.seed, self.student)
        if file is None or not file.is_file():
            missing = Mark(MISSING, f"There is no file {file_name(name)}.")
            return _throughout(exercise, None, missing)
        try:
            with open(file, "rb") as opened:
                source = opened.read(_LARGEST_FILE)
        except OSError as error:
            unread = Mark(FAILED, f"{file.name}: {error.strerror}.", "the file cannot be read")
            return _throughout(exercise, file, unread)
        if is_untouched(exercise, source):
            fresh = Mark(NOT_STARTED, to_diagnose=0 if exercise.suspect else None)
            return _throughout(exercise, file, fresh)
        notes = self.runner.run(name, self.seed, self.student, file, None)
        with np.errstate(all="ignore"):
            return _Marking(exercise, notes, self.runner.limits.seconds).result(file)

    def diagnosed(self, result: Result) -> Result:
        """With the gradient checker's report on a wrong backward. The marks stay as they are."""
        marks = dict(result.marks)
        for part, mark in result.marks.items():
            if mark.to_diagnose is not None and result.file:
                name = result.exercise.name
                notes = self.runner.run(
                    name, self.seed, self.student, result.file, mark.to_diagnose
                )
                report = notes.about.get("report", {})
                if report.get("passed") is False:
                    found = dict.fromkeys(map(str, report.get("kinds", ())))
                    kinds = ", ".join(_PLAINER.get(kind, kind) for kind in found)
                    target = result.exercise.probes[mark.to_diagnose].target
                    mistake = f"{target}.backward: {kinds}" if kinds else mark.mistake
                    marks[part] = replace(mark, text=str(report.get("text")), mistake=mistake)
        return replace(result, marks=marks)


def _throughout(exercise: Exercise, file: Path | None, mark: Mark) -> Result:
    return Result(exercise, file, dict.fromkeys(exercise.parts, mark))


class _Marking:
    def __init__(self, exercise: Exercise, notes: Notes, seconds: float) -> None:
        self.exercise, self.notes = exercise, notes
        self.flags = set(map(str, notes.about.get("flags", {}).get("reasons", ())))
        self.remarks: list[str] = []
        self.cut_short = (
            Mark(
                FAILED, f"Stopped after {seconds:g} seconds. Is there an endless loop?", "too slow"
            )
            if notes.late
            else Mark(FAILED, "Python itself stopped: a crash, or too much memory.", "crashed")
        )

    def result(self, file: Path) -> Result:
        exercise = self.exercise
        if unloaded := self._trouble(self.notes.about.get("load")):
            return _throughout(exercise, file, unloaded)
        if exercise.parts == (FORWARD, BACKWARD):
            marks = {FORWARD: _worst(self._marks(FORWARD)), BACKWARD: self._backward()}
            if marks[FORWARD].state == FAILED and marks[BACKWARD].to_diagnose is not None:
                self.remarks[:] = [
                    "Mend forward first. Backward works on what forward has kept, so it may be "
                    "right already."
                ]
        else:
            mark = _worst(
                [m for part in (*exercise.parts, FORWARD, BACKWARD) for m in self._marks(part)]
            )
            marks = {exercise.parts[0]: mark}
            if exercise.suspect and mark.state == FAILED and mark.mistake != "too slow":
                marks = {exercise.parts[0]: replace(mark, to_diagnose=0)}
        if all(mark.state == PASSED for mark in marks.values()):
            self.remarks += [
                f"{m.setting}: {m.text}" for m in self._marks(STYLE) if m.mistake == STYLE
            ][:1]
        return Result(exercise, file, marks, tuple(sorted(self.flags)), tuple(self.remarks))

    def _marks(self, part: str, target: str | None = None) -> list[Mark]:
        return [
            self._mark(index, probe)
            for index, probe in enumerate(self.exercise.probes)
            if probe.part == part and target in (None, probe.target)
        ]

    def _backward(self) -> Mark:
        marks = []
        for target in self.exercise.targets:
            if _worst(self._marks(FORWARD, target)).state == PASSED:
                marks += self._marks(BACKWARD, target)
            else:
                marks += self._backward_of_wrong_forward(target)
        return _worst(marks)

    def _backward_of_wrong_forward(self, target: str) -> list[Mark]:
        """One mistake costs once: the gradient of the student's own forward is accepted too."""
        marks = []
        for index, probe in enumerate(self.exercise.probes):
            if (probe.target, probe.part) != (target, BACKWARD) or not probe.second_judge:
                continue
            mark, note = self._mark(index, probe), self.notes.about.get(str(index))
            if mark.state == FAILED and note and "seen" in note:
                complaint = self._judged(probe.second_judge, probe, note["seen"])
                if complaint is None:
                    mark = Mark(PASSED)
                    self.remarks[:] = [
                        f"{target}.backward fits your forward, so it earns its marks. "
                        "When you mend forward, backward will have to follow."
                    ]
                elif complaint == STAND_IN:
                    mark = Mark(WAITING)
            elif mark.state == FAILED and not (note or {}).get("in_backward"):
                mark = Mark(WAITING)
            marks.append(mark)
        if any(mark.state == PASSED for mark in marks):  # judge it where forward could be used
            return [mark for mark in marks if mark.state != WAITING]
        return marks

    def _mark(self, index: int, probe: Probe) -> Mark:
        note = self.notes.about.get(str(index))
        if trouble := self._trouble(note):
            mistake = f"{probe.target}: {trouble.mistake}" if note else trouble.mistake
            return replace(trouble, setting=self._setting(probe), mistake=mistake)
        assert note is not None
        complaint = self._judged(probe.judge, probe, note.get("seen"))
        if complaint is None:
            derivable = probe.part == BACKWARD and probe.second_judge
            if (
                derivable
                and self._judged(measured_rather_than_derived, probe, note["seen"]) is True
            ):
                self.flags.add(FINITE_DIFFERENCES)
            return Mark(PASSED)
        if probe.part == STYLE:
            return Mark(FAILED, complaint, STYLE, probe.target)
        explains_itself = any(sign in complaint for sign in ("in place", "dtype", "is None"))
        returns_nothing = "is None" in complaint
        advice = "" if explains_itself else probe.advice
        method = f".{probe.part}" if probe.example else ""
        return Mark(
            FAILED,
            f"{complaint[0].upper()}{complaint[1:]}\n{advice}".strip(),
            f"{probe.target}{method}: {nature(complaint)}, with {probe.claim}",
            self._setting(probe),
            str(note.get("printed", "")),
            index if probe.part == BACKWARD and probe.example and not returns_nothing else None,
        )

    def _trouble(self, note: dict[str, Any] | None) -> Mark | None:
        if note is None:
            return self.cut_short
        if "unwritten" in note:
            return Mark(UNWRITTEN, str(note["unwritten"]))
        if "error" in note:
            printed = str(note.get("printed", ""))
            return Mark(FAILED, str(note["error"]), str(note.get("kind")), printed=printed)
        return None

    def _judged(self, judge: Any, probe: Probe, seen: Any) -> Any:
        ours = _ours(probe, self.exercise.targets[probe.target])
        try:
            return judge(seen, ours)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return "The result is not of the kind that the task describes."

    def _setting(self, probe: Probe) -> str:
        """What was tried and, on a second line, the shapes that a layer was given."""
        if self.exercise.suspect:
            return ""
        text = f"{probe.target}, with {probe.claim}"
        if probe.example:
            ours = self.exercise.targets[probe.target]
            layer, inputs, options = probe.example(ours, np.random.default_rng(0))
            given = dict(zip(input_names(layer.forward, inputs), inputs, strict=True)) | options
            shapes = [f"{n} {v.shape}" if np.ndim(v) else f"{n}={v}" for n, v in given.items()]
            text += f"\nIt was given {', '.join(shapes)}."
        return text


def _worst(marks: list[Mark]) -> Mark:
    """The first real mistake, before anything that is merely still to do."""
    order = (FAILED, UNWRITTEN, WAITING, PASSED)
    return min(marks, key=lambda mark: order.index(mark.state), default=Mark(PASSED))


@cache
def _ours(probe: Probe, answer: Any) -> Seen:
    """What the probe sees of our own answer, in the form in which a student's arrives."""
    seen: Seen = as_json.decode(as_json.encode(probe.observe(answer)))
    return seen
