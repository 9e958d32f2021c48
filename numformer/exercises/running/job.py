"""Running a student's file on an exercise's cases. This takes notes, and gives no marks."""

import os
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from numformer.exercises.running import as_json, describing, student_file
from numformer.exercises.running.integrity import watching
from numformer.exercises.syllabus.exercise import BACKWARD, STYLE, Exercise
from numformer.exercises.syllabus.probes import for_the_checker
from numformer.gradcheck.report import as_text
from numformer.support.tracebacks import places

_MOST_ROWS = 12


class Job:
    """Each note is a line for `write`. The caller sends all that is printed to `printed`."""

    def __init__(self, exercise: Exercise, path: Path, write: Callable[[str], object]) -> None:
        self.exercise, self.path, self.write = exercise, path, write
        self.flags: set[str] = set()
        self.printed = describing.Printed()

    def run(self, diagnose: int | None) -> None:
        try:
            module = student_file.load(self.path)
        except BaseException as error:
            return self.note("load", **self.failure(error))
        self.note("load")
        if diagnose is None:
            self.observe(module)
        else:
            self.diagnose(module, diagnose)

    def observe(self, module: ModuleType) -> None:
        # Class by class, forward first, and each note at once: an endless loop leaves the marks
        # of all that comes before it.
        probes, targets = list(enumerate(self.exercise.probes)), list(self.exercise.targets)
        probes.sort(key=lambda p: (targets.index(p[1].target), p[1].part in (BACKWARD, STYLE)))
        for index, probe in probes:
            self.printed.text = ""
            try:
                if not hasattr(module, probe.target):
                    raise NameError(f"{self.path.name} no longer defines {probe.target}")
                with watching(self.exercise, probe.target, str(self.path), self.flag):
                    seen = probe.observe(getattr(module, probe.target))
                self.note(str(index), seen=seen, printed=self.printed.text)
            except BaseException as error:
                self.note(str(index), **self.failure(error))

    def diagnose(self, module: ModuleType, index: int) -> None:
        probe = self.exercise.probes[index]
        assert probe.example
        ours, theirs = self.exercise.targets[probe.target], getattr(module, probe.target)
        report = for_the_checker(ours, probe.example, theirs).check(read_source=False)
        text = as_text(report, _MOST_ROWS).replace(f"{self.path.parent}{os.sep}", "")
        kinds = [diagnosis.kind for diagnosis in report.diagnoses]
        self.note("report", failed=report.verdict == "failed", text=text, kinds=kinds)

    def failure(self, error: BaseException) -> dict[str, Any]:
        if isinstance(error, NotImplementedError):
            return {"unwritten": describing.unwritten(error)}
        in_backward = any(place.function == "backward" for place in places(error))
        if isinstance(error, MemoryError):
            traceback.clear_frames(error.__traceback__)  # they may hold all that there is
        return {
            "error": describing.describe(error, self.path.parent),
            "kind": type(error).__name__,
            "in_backward": in_backward,
            "printed": self.printed.text,
        }

    def flag(self, reason: str) -> None:
        if reason not in self.flags:
            self.flags.add(reason)
            self.note("flags", reasons=sorted(self.flags))

    def note(self, about: str, **fields: Any) -> None:
        self.write(as_json.encode([about, fields]))
