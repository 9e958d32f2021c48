"""A chapter's blocks of code, and which of the earlier ones each needs.

A block needs all the earlier ones, except the experiments. An experiment is a block that is marked
as slow, or that uses a name from one. It is run only for a block that uses one of its names.
"""

import dis
import linecache
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType


@dataclass(frozen=True)
class Cell:
    number: int  # from 1, among the chapter's blocks of Python
    code: str
    seconds: int = 0  # that a slow block takes in a browser
    source: str = ""  # for an excerpt, the names of the library's code that it shows

    @property
    def file(self) -> str:
        return f"block {self.number}"

    def register(self) -> None:
        """So that a traceback and the gradient checker can quote its lines."""
        linecache.cache[self.file] = (0, None, self.code.splitlines(keepends=True), self.file)


def plan(cells: Sequence[Cell]) -> list[Cell]:
    """What must run, in order, for the last of these."""
    made_by: dict[str, Cell] = {}
    experiments: dict[Cell, set[Cell]] = {}  # each, with all the experiments that it needs
    for cell in cells:
        reads, binds = names_in("" if cell.source else cell.code)
        needed = {one for name in reads for one in experiments.get(made_by.get(name, cell), ())}
        if needed or cell.seconds:
            experiments[cell] = needed | {cell}
        made_by |= dict.fromkeys(binds, cell)
    wanted = experiments.get(cells[-1], set())
    return [cell for cell in cells if cell in wanted or cell not in experiments]


@lru_cache(maxsize=256)
def names_in(code: str) -> tuple[set[str], set[str]]:
    """The names that it takes from earlier blocks, and those that it binds."""
    try:
        compiled = compile(code, "", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # running it will say so
        return set(), set()
    reads: set[str] = set()
    binds: set[str] = set()
    for step in dis.get_instructions(compiled):
        if step.opname == "LOAD_NAME" and step.argval not in binds:
            reads.add(step.argval)
        elif step.opname == "STORE_NAME":
            binds.add(step.argval)
    return reads | ({*_read_inside(compiled)} - binds), binds


def _read_inside(code: CodeType) -> Iterator[str]:
    """By its functions and classes."""
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        steps = dis.get_instructions(inner)
        yield from (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
        yield from _read_inside(inner)
