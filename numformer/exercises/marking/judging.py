"""From the notes of a student's process to marks. No code of the student's runs here.

A method that is right earns all. A guess earns nothing. Any other earns WRONG times the mean of
what its cases earn.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from numformer.exercises.marking.results import (
    FAILED,
    PASSED,
    UNWRITTEN,
    WAITING,
    Mark,
    Result,
    Shares,
)
from numformer.exercises.running.integrity import (
    AUTOGRAD,
    FINITE_DIFFERENCES,
    ROUNDS,
    measured_rather_than_derived,
)
from numformer.exercises.running.runner import Notes
from numformer.exercises.syllabus.exercise import (
    BACKWARD,
    ESSENTIAL,
    FORWARD,
    RESULT,
    STYLE,
    Exercise,
    Probe,
)
from numformer.exercises.syllabus.findings import NEAR, Finding, Kind
from numformer.gradcheck.replay.calling import input_names
from numformer.support.arguments import leaves

WRONG = 0.8
Marks = dict[int, Mark]  # by the index of the probe
_RIGHT = Mark(PASSED, share=1.0)
_CRASHED = Mark(
    FAILED, "Python itself stopped: a crash, or too much memory.", "crashed", is_error=True
)
_UNMENDED = "It is not right yet. This hunt counts for marks, so the check says no more."
_MEASURED = Mark(
    FAILED,
    "This backward seems to measure its gradients by finite differences. Derive them.",
    "finite differences",
)
_AUTOMATIC = Mark(
    FAILED,
    "This file seems to find its gradients with an autograd: a library, or a class with its own +, "
    "* or @. Derive them, and compute with plain NumPy arrays.",
    "autograd",
)


class Judging:
    def __init__(self, exercise: Exercise, runs: Mapping[str, Notes], seconds: float) -> None:
        """`runs` has the notes of each class or function that is to be judged."""
        self.exercise, self.runs, self.seconds = exercise, runs, seconds
        flags = (notes.about.get("flags", {}).get("reasons", ()) for notes in runs.values())
        self.flags = {str(flag) for each in flags for flag in each}
        self.remarks: list[str] = []

    def result(self, file: Path) -> Result:
        judged = {target: self._target(target) for target in self.runs}
        forward = _joined([forward for forward, _ in judged.values()])
        backward = _joined([backward for _, backward in judged.values() if backward])
        if self.exercise.parts == (RESULT,):
            marks = {RESULT: self._as_one(forward, backward)}
        else:
            marks = {FORWARD: forward, BACKWARD: backward}
            if backward.state != PASSED:
                self.remarks.clear()
            if forward.state == FAILED and backward.to_diagnose is not None:
                self.remarks[:] = [
                    "Mend forward first. Backward works on what forward has kept, so it may be "
                    "right already."
                ]
        if self.exercise.parts == (RESULT,) or forward.state == backward.state == PASSED:
            self.remarks[:] = list(self._style_remarks())[:1] if backward.state == PASSED else []
        flags = tuple(sorted(self.flags - {ROUNDS}))
        notes = (note for run in self.runs.values() for note in run.about.values())
        return Result(
            self.exercise,
            file,
            marks,
            {target: self._shares(*both) for target, both in judged.items()},
            flags,
            tuple(self.remarks),
            printed=next(filter(None, (str(note.get("printed", "")) for note in notes)), ""),
            ignored={
                probe.target: probe.claim
                for index, probe in enumerate(self.exercise.probes)
                if probe.part == ESSENTIAL and probe.target in judged
                if judged[probe.target][0].state == FAILED and self._finds_fault(index)
            },
            may_have_slips=tuple(t for t, both in judged.items() if self._may_have_slip(*both)),
        )

    def _shares(self, forward: Mark, backward: Mark | None) -> Shares:
        if self.exercise.parts == (RESULT,):
            return {RESULT: self._as_one(forward, backward or _RIGHT).share}
        if backward:
            return {FORWARD: forward.share, BACKWARD: backward.share}
        return {RESULT: forward.share}

    def _may_have_slip(self, forward: Mark, backward: Mark | None) -> bool:
        """A hunt is about its one slip. Code that never ends would only do so again."""
        first = forward if forward.state != PASSED else backward or _RIGHT
        is_ours = self.exercise.forward_is_given and forward.state != PASSED
        is_wrong = first.state == FAILED and not (first.late or first.text == _CRASHED.text)
        may_wait_for_another = first.state == UNWRITTEN and len(self.exercise.targets) > 1
        return (is_wrong or may_wait_for_another) and not (self.exercise.suspect or is_ours)

    def _as_one(self, forward: Mark, backward: Mark) -> Mark:
        """Where forward was handed out, it earns nothing, and must still be right."""
        exercise, worst = self.exercise, _joined([forward, backward])
        if exercise.suspect and worst.state != PASSED:
            if exercise.quiet and not worst.is_error:
                return Mark(FAILED, _UNMENDED, "not mended")
            is_shown = not (exercise.quiet or any(run.late for run in self.runs.values()))
            return replace(worst, share=0.0, to_diagnose=0 if is_shown else None)
        if not exercise.forward_is_given:
            return forward
        if forward.state != PASSED:
            text = f"{forward.text}\nforward was handed out: put it back as it was."
            return replace(forward, text=text, share=0.0)
        if AUTOGRAD in self.flags:
            return _AUTOMATIC
        return _MEASURED if FINITE_DIFFERENCES in self.flags else backward

    def _target(self, target: str) -> tuple[Mark, Mark | None]:
        """The marks of one class or function, for forward and, if it has one, for backward."""
        forward, backward = self._marks(target, FORWARD, RESULT), self._marks(target, BACKWARD)
        is_right = all(mark.state == PASSED for mark in forward.values())
        is_real = is_right or self._shows_work(forward)
        if backward and not is_right:
            backward = self._after_wrong_forward(backward, is_real)
        backward_is_real = any(m.share and not self._probe(i).edge for i, m in backward.items())
        return (
            self._method(forward, is_real),
            self._method(backward, backward_is_real) if backward else None,
        )

    def _method(self, marks: Marks, is_real: bool) -> Mark:
        """An edge case can lower the mean, and cannot raise it, since junk may pass one."""
        worst = _joined(list(marks.values()))
        if worst.state == PASSED:
            return Mark(PASSED, share=min(mark.share for mark in marks.values()))
        usual = [mark.share for index, mark in marks.items() if not self._probe(index).edge]
        share = min(mean(mark.share for mark in marks.values()), mean(usual or [0.0]))
        return replace(worst, share=WRONG * share if is_real else 0.0)

    def _shows_work(self, marks: Marks) -> bool:
        """Is one case right, two nearly, or half roughly, where a constant or the input is not?"""
        usual = {index: mark for index, mark in marks.items() if not self._probe(index).edge}
        earning = [index for index, mark in usual.items() if mark.share and not self._echoes(index)]
        near = sum(usual[index].share >= NEAR for index in earning)
        if 2 * len(earning) < len(usual) and near < 2:
            earning = [index for index in earning if usual[index].state == PASSED]
        answers = [
            {k: value for k, value in self.exercise.wanted(index).items() if k[0] != "_"}
            for index in earning
        ]
        return any(map(_cannot_be_guessed, leaves(answers))) or len(set(map(repr, answers))) > 1

    def _after_wrong_forward(self, marks: Marks, is_real: bool) -> Marks:
        """The gradient of the student's own forward passes too, and earns WRONG."""
        judged = {}
        for index, mark in marks.items():
            probe, note = self._probe(index), self._note(index) or {}
            if probe.edge or not probe.second_judge:
                continue
            if mark.state == FAILED and "seen" in note:
                finding = self._judged(probe.second_judge, index)
                if finding is None and (is_real or self._is_a_whole_layer(index)):
                    mark = Mark(PASSED, share=WRONG)
                    self.remarks[:] = [
                        f"{probe.target}.backward fits your forward, so it earns most marks. "
                        "When you mend forward, backward will have to follow."
                    ]
                elif finding is None or finding.kind is Kind.STAND_IN:
                    mark = Mark(WAITING)
                elif not is_real:
                    mark = replace(mark, share=0.0)
            elif (
                mark.state == FAILED
                and not note.get("in_backward")
                or mark.state == PASSED
                and not is_real
                and self._echoes(index)
            ):
                mark = Mark(WAITING)
            judged[index] = mark
        return judged or {next(iter(marks)): Mark(WAITING)}

    def _is_a_whole_layer(self, index: int) -> bool:
        """Though it is the wrong one: it uses its Parameters, and does more than apply a gain."""
        # A layer_case is a probe of forward, and then one of backward.
        forward, backward = ((self._note(i) or {}).get("seen", {}) for i in (index - 1, index))
        is_a_gain = forward.get("_echo") or forward.get("_plain", 1) is None
        return bool(backward.get("_uses_all")) and not is_a_gain

    def _marks(self, target: str, *parts: str) -> Marks:
        marks = {
            index: self._mark(index)
            for index, probe in enumerate(self.exercise.probes)
            if probe.target == target and probe.part in parts
        }
        return {i: m for i, m in marks.items() if m.state == PASSED or not self._probe(i).optional}

    def _mark(self, index: int) -> Mark:
        probe, note = self._probe(index), self._note(index)
        if trouble := trouble_in(note, self.runs[probe.target], self.seconds):
            mistake = f"{probe.target}: {trouble.mistake}"
            advice = probe.advice * (probe.edge and "error" in (note or {}))
            text = f"{trouble.text}\n{advice}".strip()
            return replace(trouble, text=text, setting=self._setting(probe), mistake=mistake)
        assert note is not None
        finding = self._judged(probe.judge, index)
        if finding is None:
            is_exact = probe.part == BACKWARD and not probe.edge and ROUNDS not in self.flags
            if is_exact and self._judged(measured_rather_than_derived, index) is True:
                self.flags.add(FINITE_DIFFERENCES)
            return _RIGHT
        advice = "" if finding.kind in (Kind.IN_PLACE, Kind.DTYPE, Kind.NOTHING) else probe.advice
        method = f".{probe.part}" if probe.example else ""
        diagnosable = (
            probe.part == BACKWARD
            and probe.example
            and finding.kind not in (Kind.NOTHING, Kind.ONE_STEP)
        )
        return Mark(
            FAILED,
            f"{finding.text[0].upper()}{finding.text[1:]}\n{advice}".strip(),
            f"{probe.target}{method}: {finding.kind.value}, with {probe.claim}",
            self._setting(probe),
            str(note.get("printed", "")),
            index if diagnosable else None,
            share=finding.share,
        )

    def _style_remarks(self) -> Iterator[str]:
        for index, probe in enumerate(self.exercise.probes):
            is_judged = probe.part == STYLE and probe.target in self.runs
            if is_judged and (finding := self._finds_fault(index)):
                yield f"{probe.target}: {finding.text}"

    def _note(self, index: int) -> dict[str, Any] | None:
        return self.runs[self._probe(index).target].about.get(str(index))

    def _finds_fault(self, index: int) -> Finding | None:
        """For a probe that earns nothing, and so says nothing if it did not run."""
        is_seen = "seen" in (self._note(index) or {})
        return self._judged(self._probe(index).judge, index) if is_seen else None

    def _judged(self, judge: Any, index: int) -> Any:
        ours = self.exercise.wanted(index)
        try:
            return judge((self._note(index) or {}).get("seen"), ours)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return Finding("The result is not of the kind that the task describes.")

    def _probe(self, index: int) -> Probe:
        return self.exercise.probes[index]

    def _echoes(self, index: int) -> bool:
        return bool((self._note(index) or {})["seen"].get("_echo"))

    def _setting(self, probe: Probe) -> str:
        """What was tried and, on a second line, the shapes that a layer was given."""
        if self.exercise.suspect:
            return ""
        text = f"{probe.target}, with {probe.claim}"
        if probe.example:
            ours = self.exercise.targets[probe.target]
            layer, inputs, options = probe.example(ours, np.random.default_rng(0))
            given = dict(zip(input_names(layer.forward, inputs), inputs, strict=True)) | options
            shapes = [f"{n} {np.shape(v)}" if np.ndim(v) else f"{n}={v}" for n, v in given.items()]
            text += f"\nIt was given {', '.join(shapes)}."
        return text


def trouble_in(note: dict[str, Any] | None, run: Notes, seconds: float) -> Mark | None:
    """Why a step of this run gave no result, if it gave none."""
    if note is None and run.late:
        slow = f"Stopped after {seconds:g} seconds. Is there an endless loop?"
        return Mark(FAILED, slow, "too slow", is_error=True, late=True)
    if note is None:
        return _CRASHED
    if "unwritten" in note:
        return Mark(UNWRITTEN, str(note["unwritten"]), is_error=True)
    if "error" in note:
        text, kind, printed = (str(note.get(key, "")) for key in ("error", "kind", "printed"))
        return Mark(FAILED, text, kind, printed=printed, is_error=True)
    return None


def _joined(marks: Sequence[Mark]) -> Mark:
    """The first real mistake, before anything that is merely still to do."""
    order = (FAILED, UNWRITTEN, WAITING, PASSED)
    return min(marks, key=lambda mark: order.index(mark.state), default=_RIGHT)


def _cannot_be_guessed(answer: Any) -> bool:
    if isinstance(answer, np.ndarray) and answer.size > 1:
        return bool((answer != answer.flat[0]).any())
    return isinstance(answer, float | np.ndarray) and bool(np.any(answer % 1))
