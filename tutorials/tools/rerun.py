"""Run a chapter from top to bottom, and bring its outputs, excerpts and pictures up to date."""

import difflib
import importlib.util
import io
import linecache
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from numformer.support.apple import silence_false_matmul_warnings
from tutorials.tools import pictures
from tutorials.tools.excerpts import excerpt
from tutorials.tools.pages import Block, PageError, parse, without_outputs

NOISE = 1e-6  # a gradient check's error below this is rounding, which differs between processors
_SCIENTIFIC = re.compile(r"\d\.\de[-+]\d\d")
_MINUS_ZERO = re.compile(r"-(?=0\.0*(?!\d))")


def rerun(path: Path, *, write: bool = False, optional: bool = True) -> list[str]:
    """What is out of date in this chapter. With `write`, that is then mended.

    A block marked `requires=module` is run if `optional` is set and the module is installed.
    Otherwise it keeps its recorded output.
    """
    old = path.read_text(encoding="utf-8")
    pieces, recorded = without_outputs(parse(old))
    namespace: dict[str, Any] = {"__name__": "__main__"}
    new, code_so_far, stale = "", "", []
    with _fresh_settings():
        for piece in pieces:
            if isinstance(piece, Block) and "source" in piece.flags:
                piece = replace(piece, body=excerpt(piece.flags["source"]))
            new += str(piece)
            if isinstance(piece, str) or not piece.runs:
                continue
            output = recorded.get(piece, "")
            needed = piece.flags.get("requires")
            if not needed or (optional and importlib.util.find_spec(needed)):
                printed = _execute(piece, path, namespace)
                if "timing" in piece.flags:
                    output = ""
                elif not same_output(printed, output):
                    output = printed
            new += f"\n{Block('text output', output)}" if output else ""
            code_so_far += piece.body
            stale += _take_picture(piece, path, code_so_far, write)
    if new != old:
        lines = difflib.unified_diff(old.splitlines(), new.splitlines(), "page", "now", lineterm="")
        stale.append("\n".join([f"{path.name} is out of date:", *lines]))
        if write:
            path.write_text(new, encoding="utf-8", newline="\n")
    return stale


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


def _execute(block: Block, path: Path, namespace: dict[str, Any]) -> str:
    # With the page as the file, tracebacks and the checker's reports point at the page's lines.
    linecache.checkcache(str(path))
    code = compile("\n" * block.line + block.body, str(path), "exec")
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    return "".join(f"{line.rstrip()}\n" for line in printed.getvalue().rstrip().splitlines())


def _take_picture(block: Block, path: Path, code: str, write: bool) -> list[str]:
    name, drawn = block.flags.get("picture"), len(plt.get_fignums())
    if drawn != (1 if name else 0):
        raise PageError(
            f"line {block.line}: this block drew {drawn} figure(s); one marked picture=NAME "
            "draws one, and any other none"
        )
    if not name:
        return []
    file, stamp = path.parent / "images" / f"{name}.png", pictures.stamp(code)
    stale = [f"images/{file.name} is out of date"] if pictures.stamp_of(file) != stamp else []
    if write:
        pictures.write(plt.gcf(), file, stamp)
    plt.close("all")
    return stale
