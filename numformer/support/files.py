"""Writing so that neither a crash, a full disk nor a closed pipe loses what was there."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from numformer.support.errors import InputError


def partial_of(path: Path) -> Path:
    """Where `atomic_write` writes first."""
    real = Path(os.path.realpath(path))
    return real.with_name(real.name + ".partial")


@contextmanager
def atomic_write(path: Path, *, keep_partial: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename: a reader finds the old file or the new one, whole.

    With `keep_partial`, work that is interrupted stays beside it.
    """
    path = Path(os.path.realpath(path))  # a link stays a link
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is no ordinary file, and is left as it is")
    partial = partial_of(path)
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the new name without the data
        if path.exists():
            shutil.copymode(path, partial)  # a private file stays private
        os.replace(partial, path)
    finally:
        if keep_partial and partial.exists() and partial.stat().st_size > 3:
            note(f"Not finished. What was done so far is in {partial}.")
        else:
            partial.unlink(missing_ok=True)


def refuse_to_replace(path: Path, overwrite: bool) -> None:
    if path.is_file() and path.stat().st_size and not overwrite:
        raise InputError(f"{path} is there already. Add --overwrite to replace it.")


def as_cell(text: str) -> str:
    """A spreadsheet runs a cell that begins with = + - or @, unless an apostrophe comes first.

    Where the list separator is a semicolon, Excel begins a new cell after each of those too.
    """
    return re.sub(r"""(^|;)(?=[ "]*[-=+@＝＋－＠])""", r"\1'", " ".join(text.split()))


def printable(text: str) -> str:
    """A terminal obeys control characters, so they are spelled out."""
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def note(text: str, stream: TextIO | None = None) -> None:
    """Print, by default to standard error. If nobody reads that any more, the work goes on."""
    stream = stream or sys.stderr
    try:
        print(printable(text), file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
