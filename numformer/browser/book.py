"""Running a chapter's blocks, so that each gives what it gives when the chapter is run in order.

A notebook runs a cell on whatever the last one left. Here, a block always begins from the state
that its `plan` leads to. States are kept where they would be slow to reach again.
"""

import ast
import copy
import io
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from numformer.browser.cells import Cell, plan
from numformer.browser.patching import patch
from numformer.browser.running import Tell, library_as_it_is
from numformer.support.tracebacks import headline, places

MOST_PRINTED = 20_000  # characters, for each block
_PATCHED = ("decoding", "gradcheck", "tasks.loading", "text", "training")  # beside nf's own imports
Path = tuple[Cell, ...]  # the blocks that have run, in order

_namespace: dict[str, Any] = {}
_kept: dict[Path, Callable[[], None]] = {}  # each puts back the state that its path led to
_reached: Path | None = None  # None after an error


def warm_up() -> None:
    """A chapter's first block imports pyplot, for blocks that a browser does not run."""

    def refuse(name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ModuleNotFoundError("a browser has no matplotlib. To draw, use the notebook")

    for name in ("matplotlib", "matplotlib.pyplot"):
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(__getattr__=refuse, __path__=[])
    vars(sys.modules["matplotlib"])["pyplot"] = sys.modules["matplotlib.pyplot"]


def run(cells: list[dict[str, Any]], tell: Tell) -> int | None:
    """Run the last of these, after those that it needs. Returns the number of one that raised.

    An excerpt is among them only if it was edited. The page is told ("planned", numbers), and
    for each block ("running", number), ("printed", text) and ("raised", headline, places).
    """
    global _reached
    path = tuple(plan([Cell(**cell) for cell in cells]))
    for cell in path:
        cell.register()
    first = _go_towards(path[:-1])
    tell("planned", [cell.number for cell in path[first:]])
    for place, cell in enumerate(path[first:], first):
        # The last block is the one that is likely to be edited, and run again.
        if cell is path[-1] or (place and path[place - 1].seconds):
            _keep(path[:place])
        _reached = None
        tell("running", cell.number)
        if not _execute(cell, tell):
            return cell.number
        _reached = path[: place + 1]
    return None


def _go_towards(path: Path) -> int:
    """Go to the latest known state on this path. Returns how many of its blocks have then run."""
    if not _kept:
        for name in _PATCHED:
            import_module(f"numformer.{name}")
        _namespace["__name__"] = "__main__"
        _keep(())
    if _reached and _reached[-1].seconds:
        _keep(_reached)
    known = [*_kept, *filter(None, [_reached])]
    start = max((each for each in known if path[: len(each)] == each), key=len)
    if start != _reached:
        _kept[start]()
    return len(start)


def _keep(path: Path) -> None:
    """Of the others, only the first state stays, and the latest one after each slow block."""
    if path in _kept:
        return
    for old in [*filter(None, _kept)]:
        if not old[-1].seconds or old[-1].number == path[-1].number:
            del _kept[old]
    with suppress(Exception):  # a reader's object that cannot be copied only costs a second run
        names, mend_library = _copied(_namespace), library_as_it_is()
        options, errors, draws = np.get_printoptions(), np.geterr(), np.random.get_state()

        def put_back() -> None:
            mend_library()
            _namespace.clear()  # the same dict, since it is the globals of the reader's functions
            _namespace.update(_copied(names))
            np.set_printoptions(**options)
            np.seterr(**errors)
            np.random.set_state(draws)

        _kept[path] = put_back


def _copied(names: dict[str, Any]) -> dict[str, Any]:
    shared = [names.get("__builtins__"), *(v for v in names.values() if isinstance(v, ModuleType))]
    return copy.deepcopy(names, {id(each): each for each in shared})


def _execute(cell: Cell, tell: Tell) -> bool:
    """A failed assert is told, and the block goes on: a broken layer can then be trained with."""
    printed = _Printed(tell)
    with redirect_stdout(printed), redirect_stderr(printed), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}")
        try:
            if cell.source:
                patch(cell, _namespace)
                return True
            for statement in ast.parse(cell.code, cell.file).body:
                try:
                    exec(compile(ast.Module([statement], []), cell.file, "exec"), _namespace)
                except AssertionError as error:
                    tell("raised", *_described(error))
        except BaseException as error:
            tell("raised", *_described(error))
            return False
    return True


def _described(error: BaseException) -> tuple[str, list[tuple[int, int]]]:
    """Its headline, and the block and line of each place in the chapter, the innermost last."""
    lines = [(place.file.name, place.number) for place in places(error)]  # the innermost first
    said = headline(error)
    if isinstance(error, SyntaxError):
        lines.insert(0, (error.filename or "", error.lineno or 1))
        said = f"{type(error).__name__}: {error.msg}"
    ours = [(int(file[6:]), line) for file, line in lines if file.startswith("block ")]
    return said.removesuffix(": "), [*dict.fromkeys(ours)][::-1]


class _Printed(io.TextIOBase):
    def __init__(self, tell: Tell) -> None:
        self.send, self.room = tell, MOST_PRINTED

    def write(self, text: str) -> int:
        if self.room >= 0 and text:
            is_cut = len(text) > self.room
            self.send("printed", f"{text[: self.room]}\n…" if is_cut else text)
            self.room -= len(text)
        return len(text)
