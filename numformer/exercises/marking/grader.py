"""From the notes of a student's process to marks. No code of the student's runs here."""

from collections.abc import Iterator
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
from numformer.exercises.syllabus.exercise import BACKWARD, FORWARD, STYLE, Exercise, Probe
from numformer.exercises.syllabus.findings import Finding, Kind, Seen
from numformer.gradcheck.replay.calling import input_names

PASSED, FAILED, UNWRITTEN, WAITING = "passed", "FAILED", "not written", "waits for forward"
NOT_STARTED, MISSING = "not started", "missing"
_LARGEST_FILE = 2**20
_PLAINER = {"factor": Kind.FACTOR.value}  # than the checker's name for the mistake


@dataclass(frozen=True)
class Mark:
    state: str
    text: str = ""  # for the student
    mistake: str = ""  # a short label, which is the same for everyone who made this mistake
    setting: str = ""  # what was being run
    printed: str = ""
    to_diagnose: int | None = None  # the probe that the gradient checker should look into
    late: bool = False


_CRASHED = Mark(FAILED, "Python itself stopped: a crash, or too much memory.", "crashed")


@dataclass(frozen=True)
class Result:
    exercise: Exercise
    file: Path | None
    marks: dict[str, Mark]  # by part
    flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.is_all(PASSED)

    def is_all(self, *states: str) -> bool:
        return all(mark.state in states for mark in self.marks.values())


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
        slow = f"Stopped after {seconds:g} seconds. Is there an endless loop?"
        self.too_slow = Mark(FAILED, slow, "too slow", late=True)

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
            if exercise.suspect and mark.state == FAILED and not mark.late:
                marks = {exercise.parts[0]: replace(mark, to_diagnose=0)}
        if all(mark.state == PASSED for mark in marks.values()):
            self.remarks += list(self._style_remarks())[:1]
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
                finding = self._judged(probe.second_judge, probe, note["seen"])
                if finding is None:
                    mark = Mark(PASSED)
                    self.remarks[:] = [
                        f"{target}.backward fits your forward, so it earns its marks. "
                        "When you mend forward, backward will have to follow."
                    ]
                elif finding.kind is Kind.STAND_IN:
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
        finding = self._judged(probe.judge, probe, note.get("seen"))
        if finding is None:
            derivable = probe.part == BACKWARD and probe.second_judge
            if (
                derivable
                and self._judged(measured_rather_than_derived, probe, note["seen"]) is True
            ):
                self.flags.add(FINITE_DIFFERENCES)
            return Mark(PASSED)
        advice = "" if finding.kind in (Kind.IN_PLACE, Kind.DTYPE, Kind.NOTHING) else probe.advice
        method = f".{probe.part}" if probe.example else ""
        diagnosable = probe.part == BACKWARD and probe.example and finding.kind is not Kind.NOTHING
        return Mark(
            FAILED,
            f"{finding.text[0].upper()}{finding.text[1:]}\n{advice}".strip(),
            f"{probe.target}{method}: {finding.kind.value}, with {probe.claim}",
            self._setting(probe),
            str(note.get("printed", "")),
            index if diagnosable else None,
        )

    def _style_remarks(self) -> Iterator[str]:
        for index, probe in enumerate(self.exercise.probes):
            seen = self.notes.about.get(str(index), {}).get("seen")
            if probe.part == STYLE and seen and (finding := self._judged(probe.judge, probe, seen)):
                yield f"{probe.target}: {finding.text}"

    def _trouble(self, note: dict[str, Any] | None) -> Mark | None:
        if note is None:
            return self.too_slow if self.notes.late else _CRASHED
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
            return Finding("The result is not of the kind that the task describes.")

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
