"""A reader's code, run in the browser's one Python, which is left as it was found.

The page stands in for the parent process. It is told each note as it is made, and ends the worker
if a job takes too long. Then it asks a new worker to mark the notes that it has.
"""

import io
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from numformer.exercises.running.job import Job, Task
from numformer.exercises.running.runner import Limits, Notes, Runner
from numformer.exercises.syllabus.exercise import Exercise

Tell = Callable[..., object]  # ("begun", job, seconds), ("note", line) or ("done",), to the page
SLOWER = 2  # a job gets this many times the seconds that it has on the command line
_GUARDED = ("numformer", "numpy", "builtins", "math", "random")


class RunnerHere(Runner):
    def __init__(self, limits: Limits, tell: Tell, ended: dict[str, Any]) -> None:
        """`ended` has the "lines" of each job that ran before, and whether it was "late"."""
        super().__init__(Limits(limits.seconds * SLOWER, limits.megabytes))
        self.tell, self.ended = tell, ended

    def run(self, exercise: Exercise, file: Path, task: Task) -> Notes:
        if earlier := self.ended.get(str(task)):
            return Notes.read(earlier["lines"], earlier["late"])
        lines: list[str] = []

        def write(line: str) -> None:
            lines.append(line)
            self.tell("note", line)

        job = Job(exercise, file, write)
        self.tell("begun", str(task), self.limits.seconds)
        apart(lambda: job.run(task), job.printed)
        self.tell("done")
        return Notes.read(lines, late=False)


def apart(work: Callable[[], object], printed: io.TextIOBase) -> None:
    streams = {"stdin": io.StringIO(), "stdout": printed, "stderr": printed, "path": [*sys.path]}
    with ExitStack() as undo:
        for name, stream in streams.items():
            undo.callback(setattr, sys, name, getattr(sys, name))
            setattr(sys, name, stream)
        undo.callback(library_as_it_is())
        undo.enter_context(np.errstate())  # these two change nothing, but restore what they found
        undo.enter_context(np.printoptions())
        undo.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        scratch = undo.enter_context(tempfile.TemporaryDirectory())
        undo.callback(os.chdir, os.getcwd())
        undo.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        os.chdir(scratch)
        work()


def library_as_it_is() -> Callable[[], None]:
    """Returns what undoes a line such as `np.exp = ...`, or a patch on one of our classes."""
    modules = [m for name, m in sys.modules.items() if name.partition(".")[0] in _GUARDED]
    classes = {
        held
        for module in modules
        for held in vars(module).values()
        if isinstance(held, type) and held.__module__.startswith("numformer.")
    }
    before = [(owner, dict(vars(owner))) for owner in [*modules, *classes]]

    def put_back() -> None:
        for owner, attributes in before:
            now = vars(owner)
            for name in now.keys() - attributes.keys():
                if not isinstance(now[name], ModuleType):  # or it was only imported late
                    delattr(owner, name)
            for name, held in attributes.items():
                if now.get(name, now) is not held:
                    setattr(owner, name, held)

    return put_back
