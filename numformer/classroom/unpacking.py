"""One student's Python code, from folders, zips and notebooks, as UTF-8 files in one folder.

Nothing else is written, and no name from the submission is used as it came.
"""

import ast
import io
import json
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from numformer.classroom.downloads import Item, items_in_zip
from numformer.classroom.roster import safe_name
from numformer.exercises.marking.grader import LARGEST_FILE
from numformer.exercises.running.student_file import source_of
from numformer.exercises.running.trimming import without_syntax_errors
from numformer.exercises.starters import parsed
from numformer.exercises.starters.from_file import Definition, as_text, needed_for

MOST_READ, MOST_WRITTEN = 2**28, 2**24  # bytes of one submission
MOST_FILES, DEEPEST_ZIP, DEEPEST_FOLDER, MOST_EARLIER = 1000, 4, 8, 10
_CODE = re.compile(r"(?i)(\.py)+(\.txt)?$")  # Notepad adds .txt, and Windows then hides it
_DEFINES = re.compile(r"(?m)^(?:class|def) +(\w+)")
_HANDED_OUT = re.compile(r"(^|/)(exercises\.json|progress\.json|README\.md|checks/\w+\.json)$")
_OTHER_ARCHIVE = re.compile(r"(?i)\.(rar|7z|tar|tgz|gz|bz2|xz|zipx)$")
_CELL_AS_FILE = re.compile(r"\s*%%(writefile|file|exercise)[ \t]+(-a |--append )?\s*(\S.*)\n")
# A notebook that was saved as a script still has lines that only a notebook can run.
_EXPORTED = re.compile(r"(?m)^([!%][a-z]|get_ipython\(\)|from google\.colab |Automatically gen)")


@dataclass(frozen=True)
class Code:
    path: Path
    shown: str  # where it was in the submission
    text: str
    is_earlier: bool = False  # a notebook as it stood before a later cell defined something again

    @property
    def is_extracted(self) -> bool:
        """Is it what a notebook's cells define, and no text that the student wrote as a file?"""
        return self.is_earlier or self.shown.lower().endswith(".ipynb")

    @cached_property
    def tree(self) -> ast.Module | None:
        return parsed(self.text) or parsed(without_syntax_errors(self.text)[0])

    @cached_property
    def defines(self) -> set[str]:
        body = self.tree.body if self.tree else []
        return {node.name for node in body if isinstance(node, Definition)}


class _TooMuch(Exception):
    """The whole submission is past a limit."""


class Unpacked:
    def __init__(self, items: Iterable[Item], folder: Path) -> None:
        self.folder = folder
        self.code: list[Code] = []
        self.others: list[str] = []  # files that hold no code
        self.faults: list[str] = []
        self.in_markdown: dict[str, str] = {}  # the notebook, by a name that only its text defines
        self.read = self.written = self.zips = 0
        try:
            self._take(items, 0)
        except _TooMuch as limit:
            self.faults.append(f"it is past the limit of {limit}, and the rest was not read")

    def _take(self, items: Iterable[Item], depth: int) -> None:
        for item in items:
            name = item.parts[-1].lower()
            try:
                if _CODE.search(name):
                    text = source_of(self._bytes(item, LARGEST_FILE))
                    if not (text.strip() or name == "__init__.py"):
                        raise ValueError("it is empty")
                    defined = _definitions([text]) if _EXPORTED.search(text) else ""
                    self._write(item, item.parts, defined or text)
                elif name.endswith(".ipynb"):
                    self._take_notebook(item)
                elif name.endswith(".zip"):
                    self._unzip(item, depth)
                elif _OTHER_ARCHIVE.search(name):
                    raise ValueError("only zip files can be unpacked")
                elif name and len(self.others) < MOST_FILES and not _HANDED_OUT.search(item.shown):
                    self.others.append(item.shown)
            except _TooMuch:
                raise
            except Exception as error:  # damage, a password and rare compressions each have theirs
                self.faults.append(f"{item.shown} could not be read: {error}"[:300])
            if len(self.code) + len(self.faults) + self.zips > MOST_FILES:
                raise _TooMuch(f"{MOST_FILES:,} files")

    def _take_notebook(self, item: Item) -> None:
        cells = json.loads(self._bytes(item, MOST_READ // 4))["cells"]
        files, others = _cells_of([cell for cell in cells if cell["cell_type"] == "code"])
        texts = ("".join(cell["source"]) for cell in cells if cell["cell_type"] != "code")
        self.in_markdown |= {name: item.shown for text in texts for name in _DEFINES.findall(text)}
        for file, text in files:
            self._write(item, (*item.parts[:-1], file), text, file)
        if defined := _definitions(others.values()):
            self._write(item, item.parts, defined)
        later: set[str] = set()
        redefined = []
        for number, text in reversed(others.items()):
            names = set(_DEFINES.findall(text))
            defined_here = {
                getattr(node, "name", "") for node in getattr(_tree_of(text), "body", [])
            }
            if names - defined_here - later:
                self.faults.append(f"{item.shown}: code cell {number} has a syntax error")
            if defined_here & later:
                redefined.append(number)
            later |= names & defined_here
        for last in redefined[:MOST_EARLIER]:
            if defined := _definitions(text for number, text in others.items() if number <= last):
                self._write(item, item.parts, defined, f"up to code cell {last}", is_earlier=True)

    def _unzip(self, item: Item, depth: int) -> None:
        self.zips += 1
        if depth == DEEPEST_ZIP:
            raise ValueError(f"zips may be nested only {DEEPEST_ZIP} deep")
        stream = item.open() if item.is_on_disk else io.BytesIO(self._bytes(item, MOST_READ))
        with stream, zipfile.ZipFile(stream) as archive:
            inside = (Item(item.parts + each.parts, each.open) for each in items_in_zip(archive))
            self._take(inside, depth + 1)

    def _bytes(self, item: Item, most: int) -> bytes:
        """Counted as they come, since a zip may say that a file is smaller than it is."""
        pieces, size = [], 0
        with item.open() as file:
            while piece := file.read(2**16):
                pieces.append(piece)
                size, self.read = size + len(piece), self.read + len(piece)
                if self.read > MOST_READ:
                    raise _TooMuch(f"{MOST_READ // 2**20} MB")
                if size > most:
                    raise ValueError(f"it is larger than the limit of {most // 2**20} MB")
        return b"".join(pieces)

    def _write(
        self,
        item: Item,
        parts: tuple[str, ...],
        text: str,
        cell: str = "",
        is_earlier: bool = False,
    ) -> None:
        contents = text.encode(errors="replace")
        self.written += len(contents)
        if self.written > MOST_WRITTEN or len(self.code) >= MOST_FILES:
            raise _TooMuch(f"{MOST_WRITTEN // 2**20} MB of code, in {MOST_FILES:,} files")
        *folders, name = map(safe_name, parts[-DEEPEST_FOLDER:])
        place = self.folder.joinpath(*(folder.replace(".", "_") for folder in folders))
        stem = _CODE.sub("", name).removesuffix(".ipynb") or "_"
        path = place / f"{stem}.py"
        if path.exists():
            path = place / f"{stem} ({len(self.code)}).py"
        place.mkdir(parents=True, exist_ok=True)
        # A line that names the old encoding would now be wrong.
        path.write_bytes(re.sub(rb"(?m)^(#.*coding[:=]\s*)[-\w.]+", rb"\1utf-8", contents, count=1))
        self.code.append(
            Code(path, f"{item.shown} ({cell})" if cell else item.shown, text, is_earlier)
        )


def _cells_of(cells: list[Any]) -> tuple[list[tuple[str, str]], dict[int, str]]:
    """A notebook's cells that are files, with their names; and its other code cells, by number."""
    files: list[tuple[str, str]] = []
    others = {}
    for number, text in enumerate(("".join(cell["source"]) for cell in cells), start=1):
        if not (found := _CELL_AS_FILE.match(text)):
            others[number] = text
            continue
        magic, appends, path = found.groups()
        name = re.split(r"[/\\]", path.strip(" '\"\r"))[-1]
        if magic == "exercise" or _CODE.search(name):
            name = _CODE.sub("", name) + ".py"
            before = dict(files).get(name, "") if appends else ""
            files = [file for file in files if file != (name, before)]
            files.append((name, f"{before}\n{text[found.end() :]}"))
    # The other cells of a chapter's notebook are the chapter's own code, answers and all.
    is_a_chapter = any("%load_ext numformer.notebook" in text for text in others.values())
    return files, {} if is_a_chapter else others


def _tree_of(cell: str) -> ast.Module | None:
    text = re.sub(r"(?m)^(\s*)(%%?|!)[a-zA-Z].*", r"\1pass", cell)
    return parsed(without_syntax_errors(text)[0]) if len(text) < LARGEST_FILE else None


def _definitions(cells: Iterable[str]) -> str:
    """The classes and functions, and what they need: not the lines that try them out."""
    trees = map(_tree_of, cells)
    statements = [statement for tree in trees if tree for statement in tree.body]
    if len(statements) > 5 * MOST_FILES:
        raise ValueError("it has too many statements")
    names = {node.name for node in statements if isinstance(node, Definition)}
    return as_text(needed_for(names, statements)) if names else ""
