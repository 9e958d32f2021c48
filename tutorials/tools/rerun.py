"""Run a chapter from top to bottom, and bring its outputs, excerpts and pictures up to date."""

import difflib
import io
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from numformer.browser.cells import Cell
from numformer.notebook import is_here, is_model
from numformer.support.apple import silence_false_matmul_warnings
from tutorials.tools import pictures
from tutorials.tools.excerpts import excerpt
from tutorials.tools.pages import (
    Block,
    PageError,
    Piece,
    cells_of,
    parse,
    picture_of,
    without_outputs,
)

NOISE = 1e-6  # a gradient check's error below this is rounding, which differs between processors
_SCIENTIFIC = re.compile(r"\d\.\de[-+]\d\d")
_MINUS_ZERO = re.compile(r"-(?=0\.0*(?!\d))")
_SEED = re.compile(r"^SEED = 0\b", re.MULTILINE)
_NEEDS = re.compile(r"\A# Needs .*\n")


def rerun(path: Path, *, write: bool = False, optional: bool = True) -> list[str]:
    """What is out of date in this chapter. With `write`, all that can be is mended first.

    A block marked `requires=` is run if `optional` is set and what it names is on this computer.
    Otherwise it keeps its recorded output and picture.
    """
    old = path.read_text(encoding="utf-8")
    pieces, recorded = without_outputs(parse(old))
    namespace: dict[str, Any] = {"__name__": "__main__"}
    new, code_so_far, stale, cells = "", "", [], cells_of(pieces)
    with _fresh_settings():
        for piece in pieces:
            if isinstance(piece, str) or not piece.runs:
                new += str(_filled(piece))
                continue
            output, block = recorded.get(piece), _filled(piece)
            code_so_far += block.body
            stamp = pictures.stamp(code_so_far)
            needed = block.flags.get("requires")
            if not needed or (optional and is_here(needed)):
                printed = _execute(cells[piece], piece.line, namespace)
                output = _output(block, printed, output, stamp, write)
                _take_picture(block, path, stamp, write)
            elif output and output.flags.get("from") != stamp:
                stale.append(f"line {piece.line}: this output is out of date, and needs {needed}")
            new += f"{block}\n{output}" if output else str(block)
            if (file := picture_of(block, path)) and pictures.stamp_of(file) != stamp:
                stale.append(f"images/{file.name} is out of date")
    if new != old:
        lines = difflib.unified_diff(old.splitlines(), new.splitlines(), "page", "now", lineterm="")
        if write:
            path.write_text(new, encoding="utf-8", newline="\n")
        else:
            stale.append("\n".join([f"{path.name} is out of date:", *lines]))
    return stale


def run_with_seed(path: Path, seed: int) -> str:
    """What the chapter prints when its `SEED` is another. Its asserts are its claims."""
    namespace: dict[str, Any] = {"__name__": "__main__"}
    cells = cells_of(parse(path.read_text(encoding="utf-8")))
    blocks = [block for block in cells if block.runs]
    if sum(len(_SEED.findall(block.body)) for block in blocks) != 1:
        raise PageError("a chapter has one line `SEED = 0`")
    printed = ""
    with _fresh_settings():
        for block in blocks:
            if "requires" not in block.flags or is_here(block.flags["requires"]):
                reseeded = replace(cells[block], code=_SEED.sub(f"SEED = {seed}", block.body))
                printed += _execute(reseeded, block.line, namespace)
                plt.close("all")
    return printed


def same_output(one: str, other: str) -> bool:
    """Equal but for spacing, the sign of a zero, and errors that are only rounding noise."""

    def words(text: str) -> list[list[str]]:
        text = _SCIENTIFIC.sub(lambda m: "noise" if float(m[0]) < NOISE else m[0], text)
        return [re.findall(r"[\w.]+|\S", line) for line in _MINUS_ZERO.sub("", text).splitlines()]

    return words(one) == words(other)


@contextmanager
def _fresh_settings() -> Iterator[None]:
    plt.switch_backend("agg")
    plt.close("all")
    with np.printoptions(), plt.style.context("default"), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # a reader would see it; the page would not
        silence_false_matmul_warnings()
        try:
            yield
        finally:
            plt.close("all")


def _execute(cell: Cell, line: int, namespace: dict[str, Any]) -> str:
    cell.register()  # as on the website, so that the checker's reports quote the same lines
    try:
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(cell.code, cell.file, "exec"), namespace)
    except Exception:
        print(f"The page's {cell.file}, which failed, begins at line {line + 1}", file=sys.stderr)
        raise
    return "".join(f"{line.rstrip()}\n" for line in printed.getvalue().rstrip().splitlines())


def _filled(piece: Piece) -> Piece:
    """With the library's source in an excerpt, and a first line on what a block requires."""
    if isinstance(piece, Block) and "source" in piece.flags:
        return replace(piece, body=excerpt(piece.flags["source"]))
    if isinstance(piece, Block) and (needed := piece.flags.get("requires")):
        what = f"the published weights of {needed}" if is_model(needed) else needed
        return replace(piece, body=f"# Needs {what}\n{_NEEDS.sub('', piece.body)}")
    return piece


def _output(block: Block, printed: str, old: Block | None, stamp: str, write: bool) -> Block | None:
    """Where a check cannot compare the output, it compares a stamp of the code that printed it."""
    if not printed:
        return None
    is_stamped = "varies" in block.flags or "requires" in block.flags
    info = f"text output from={stamp}" if is_stamped else "text output"
    if old and "varies" in block.flags:
        return old if old.info == info and not write else Block(info, printed)
    return Block(info, old.body if old and same_output(printed, old.body) else printed)


def _take_picture(block: Block, path: Path, stamp: str, write: bool) -> None:
    file, drawn = picture_of(block, path), len(plt.get_fignums())
    if drawn != (1 if file else 0):
        raise PageError(
            f"line {block.line}: this block drew {drawn} figure(s); one marked picture=NAME "
            "draws one, and any other none"
        )
    if file and write:
        pictures.write(plt.gcf(), file, stamp)
    plt.close("all")
