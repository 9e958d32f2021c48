"""The walk as one HTML file, which needs nothing beside it."""

import base64
import json
import re
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

from numformer.explorer.example import Example, example_for
from numformer.explorer.passes import loss_for, run, working_copy
from numformer.explorer.walk import walk_of
from numformer.support.errors import InputError
from numformer.support.files import atomic_write

ASSETS = Path(__file__).with_name("page")
_SCRIPTS = (
    "dom",
    "cuts",
    "tree",
    "heatmap",
    "key",
    "pictures",
    "diagram",
    "stop",
    "walk",
    "sentence",
    "standalone",
)
_LARGEST = 15_000_000  # bytes


def write_page(
    path: str | PathLike[str], loaded: Any, source: str, target: str = "", *, book: str = ""
) -> None:
    """`loaded` is what `nf.load` returns. `book` is the address of the course's website."""
    write_example(Path(path), loaded, example_for(loaded, source, target), book)


def write_example(path: Path, loaded: Any, example: Example, book: str) -> None:
    if path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir():
        raise InputError(f"the page must be an .html file in a folder that exists, not {path}")
    if book and not re.match("https?://", book):
        raise InputError(f"the book's address must begin with https:// or http://, not {book!r}")
    walk = walk_of(run(working_copy(loaded.model), loss_for(example), example))
    told = walk.told | {"book": book and book.rstrip("/") + "/"}
    scripts = "".join(_text(f"{name}.js") for name in _SCRIPTS)
    page = Template(_text("standalone.html")).substitute(
        style=_text("base.css") + _text("explorer.css"),
        script=re.sub(r"(?m)^import [^;]*;\n|^export ", "", scripts),  # the modules, as one
        told=json.dumps(told, allow_nan=False).replace("<", r"\u003c"),  # no text can end the tag
        numbers=base64.b64encode(walk.numbers).decode(),
    )
    if len(contents := page.encode()) > _LARGEST:
        raise InputError("the page would be over 15 MB; try a shorter text, or a smaller model")
    with atomic_write(path) as file:
        file.write(contents)


def _text(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")
