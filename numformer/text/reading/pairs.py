"""From one table, or two aligned files, to pairs of texts, with a count of what was left out."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any
from warnings import warn

from numformer.support.errors import InputError
from numformer.text.reading.columns import choose_columns, find_header
from numformer.text.reading.files import lines_of, read_text, reading
from numformer.text.reading.tables import Table, ask, read_table

File = str | PathLike[str]
Columns = str | Sequence[str | int] | None
PAIRS, LABELLED = ["source", "target"], ["text", "label"]
_HEADER = "title or header"


@dataclass
class Reading:
    origin: str  # the files, formats and columns, in words
    pairs: list[tuple[str, str]] = field(default_factory=list)
    skipped: dict[str, list[int]] = field(default_factory=dict)  # line numbers, by reason

    def add(self, line: int, source: str, target: str) -> None:
        source, target = _clean(source), _clean(target)
        if source and target:
            self.pairs.append((source, target))
        else:
            self.skip(line, "blank on one side" if source or target else "blank")

    def skip(self, line: int, reason: str) -> None:
        self.skipped.setdefault(reason, []).append(line)

    def describe_skipped(self) -> str:
        reasons = [
            f"{len(lines):,} {reason} ({'first at ' if len(lines) > 1 else ''}line {lines[0]})"
            for reason, lines in self.skipped.items()
        ]
        return "; ".join(reasons) or "none"


def read_pairs(
    path: File, target_path: File | None = None, columns: Columns = None, **options: Any
) -> list[tuple[str, str]]:
    """The (source, target) pairs of a table, or of two aligned files.

    The options are `encoding`, `separator`, `sheet`, `header` and `skip_malformed`. "Data, runs and
    limits" has the rules. A warning counts the rows that have one side only.
    """
    read = read_corpus(path, target_path, columns, **options)
    if "blank on one side" in read.skipped:
        warn(f"rows of {path} were skipped: {read.describe_skipped()}", stacklevel=2)
    return read.pairs


def read_corpus(
    path: File,
    target_path: File | None = None,
    columns: Columns = None,
    *,
    roles: list[str] = PAIRS,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    skip_malformed: bool = False,
) -> Reading:
    """`columns` gives the `roles` by name or by number from 1, as in ("de", "en") or "2,1".

    With one role, each row gives a pair of its text and "", even if it is blank.
    """
    listed = columns.split(",") if isinstance(columns, str) else columns or []
    chosen = [str(name).strip() for name in listed]
    if chosen and not (len(roles) <= len(chosen) <= 2 and all(chosen)):
        raise InputError(f"--columns takes two names or numbers, as in 2,1; not {columns!r}")
    if target_path is None:
        with reading(Path(path)):
            table = read_table(Path(path), encoding, separator, sheet)
            read = _from_table(table, chosen, roles, header, skip_malformed)
    elif chosen in ([], ["1", "2"], ["2", "1"]) and not separator:
        paths = [target_path, path] if chosen == ["2", "1"] else [path, target_path]
        read = _from_aligned([Path(each) for each in paths], encoding, header)
    else:
        raise InputError("two aligned files have no --separator, and --columns is 1,2 or 2,1")
    if not read.pairs:
        raise InputError(f"there are no pairs in {path}; skipped: {read.describe_skipped()}")
    return read


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _from_aligned(paths: list[Path], encoding: str | None, header: bool | None) -> Reading:
    texts, (source, target) = zip(*(read_text(path, encoding) for path in paths), strict=True)
    sources, targets = map(lines_of, texts)
    if all("\t" in line.strip() for line in sources[:50] + targets[:50]) and len(sources) > 2:
        raise InputError(f"{source} and {target} both have columns; is one meant for --valid?")
    shorter = min(len(sources), len(targets))
    if any(line.strip() for line in sources[shorter:] + targets[shorter:]):
        counts = f"{source} has {len(sources)} lines but {target} has {len(targets)}"
        raise InputError(f"{counts}; aligned files need the same number")
    read = Reading(f"{source} -> {target}, aligned by line")
    for line, pair in enumerate(zip(sources, targets, strict=False), start=1):
        read.skip(line, _HEADER) if header and line == 1 else read.add(line, *pair)
    return read


def _from_table(
    table: Table, chosen: list[str], roles: list[str], header: bool | None, skip_malformed: bool
) -> Reading:
    read, rows = Reading(table.origin), [(n, [*map(_clean, cells)]) for n, cells in table.rows]
    # A title fills one cell. So does the header that pandas writes above a Series.
    full = [row for row in rows[:500] if sum(map(bool, row[1])) > 1 or row[1] == ["", "0"]]
    if not full and roles[1:]:
        raise InputError(
            "it has one column. Give a second file with the translations or labels, or put a tab "
            "between the columns. Plain text is for a language model: train --task generate"
        )
    if not roles[1:] and 2 * len(full) <= min(len(rows), 500):  # it has one column
        full = [row for row in rows[:500] if any(row[1])]
    names, start = table.names, full[0][0] if full and roles[1:] else 0
    if names is None and header is not False:
        place = 0 if header else find_header(full, chosen, "text" in roles)
        names, start = (None, start) if place is None else (full[place][1], full[place][0] + 1)
    body = [row for row in full if row[0] >= start and row[1] != names] or full[-1:]
    widths = Counter(len(cells) for _, cells in body)
    width = max(widths, key=lambda each: (widths[each], -each))
    if names and len(names) + 1 == width and all(cells[0].isdecimal() for _, cells in body):
        names = ["", *names]  # R gives its row numbers no name
    titles = names or [""] * width
    last = len(titles) - 1 if len(titles) > 2 else len(titles)  # a comma pushes cells to the right
    cut = {n for n, cells in rows if n >= start and len(cells) > len(titles) and any(cells[last:])}
    cut.update(table.cut)
    if cut and not skip_malformed:
        doubt = f"{len(cut):,} row(s) are malformed; in CSV, a sentence with a comma needs quotes"
        flags = {"--skip-malformed": "to leave those rows out"}
        if table.cut and not table.names:
            flags[re.sub(".*, sep", "--sep", table.origin)] = "if the cells above are right"
        raise ask(doubt, [row for row in rows if row[0] in cut], flags)
    whole = [row for row in body if row[0] not in cut]
    places = choose_columns(whole or body, titles, chosen, roles)
    for line, cells in rows:
        source, target, *_ = [*("".join(cells[i : i + 1]) for i in places), ""]
        if line < start or (cells == names and not table.names):  # two files may have been joined
            read.skip(line, _HEADER if any(cells) else "blank")
        elif line in cut:
            read.skip(line, "malformed")
        else:
            read.add(line, source, target) if roles[1:] else read.pairs.append((source, ""))
    taken = " -> ".join(f"{i + 1} ({titles[i]})".removesuffix(" ()") for i in places)
    read.origin += f", {'' if names else 'no header, '}columns {taken}"
    if long := [line for line, cells in rows if any("\n" in cell for cell in cells)]:
        read.origin += f", {len(long):,} row(s) of several lines (first at line {long[0]})"
    return read
