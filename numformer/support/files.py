"""Writing so that neither a crash, a full disk nor a closed pipe loses what was there."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from numformer.support.errors import InputError


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename: a reader finds the old file or the new one, whole."""
    path = Path(os.path.realpath(path))  # a link stays a link
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is no ordinary file, and is left as it is")
    partial = path.with_name(path.name + ".partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the new name without the data
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def note(text: str) -> None:
    """Print to standard error. If nobody reads that any more, the work still goes on."""
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
