"""From one table, or two aligned files, to sentence pairs, with a count of what was left out."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any
from warnings import warn

from numformer.support.errors import InputError
from numformer.text.reading import header as pair_columns
from numformer.text.reading import labels as label_columns
from numformer.text.reading.files import read_lines, reading
from numformer.text.reading.tables import SAMPLE_ROWS, Table, read_table, usual_width

File = str | PathLike[str]
Columns = str | Sequence[str | int] | None
MALFORMED = "malformed, with too many or too few columns"
_HEADER, _ABOVE = "title or header", "above the header"
_QUOTES = "in CSV, a sentence with a comma needs quotes around it"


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
    path: File,
    target_path: File | None = None,
    columns: Columns = None,
    *,
    encoding: str | None = None,
    **options: Any,
) -> list[tuple[str, str]]:
    """The (source, target) pairs of a table, or of two aligned files.

    The options are `separator` and `header`. "Data, runs and limits" has the formats. If a row that
    has text was left out, there is a warning.
    """
    read = read_corpus(path, target_path, columns, encoding=encoding, **options)
    if read.skipped.keys() - {"blank", _HEADER}:
        warn(f"rows of {path} were skipped: {read.describe_skipped()}", stacklevel=2)
    return read.pairs


def read_corpus(
    path: File,
    target_path: File | None = None,
    columns: Columns = None,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    labelled: bool = False,
) -> Reading:
    """(source, target) pairs from two aligned files or one table, and how those were understood.

    `columns` gives source and target by name or by number from 1, as in ("de", "en") or "2,1".
    With `labelled`, each pair is a text and its label.
    """
    given = columns.split(",") if isinstance(columns, str) else columns
    chosen = None if given is None else [str(name).strip() for name in given]
    if chosen is not None and (len(chosen) != 2 or not all(chosen)):
        raise InputError(f"--columns takes two names or numbers, as in 2,1; not {columns!r}")
    if target_path is None:
        with reading(Path(path)):
            read = _from_table(
                read_table(Path(path), encoding, separator), chosen, header, labelled
            )
    elif chosen in (None, ["1", "2"], ["2", "1"]) and not separator:
        paths = [target_path, path] if chosen == ["2", "1"] else [path, target_path]
        read = _from_aligned([read_lines(Path(each), encoding) for each in paths], header)
    else:
        raise InputError("two aligned files have no --separator, and --columns is 1,2 or 2,1")
    if not read.pairs:
        raise InputError(f"there are no pairs in {path}; skipped: {read.describe_skipped()}")
    return read


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _from_aligned(files: list[tuple[list[str], str]], header: bool | None) -> Reading:
    (sources, source), (targets, target) = files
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
    table: Table, chosen: list[str] | None, header: bool | None, labelled: bool
) -> Reading:
    rules = label_columns if labelled else pair_columns
    if not table.regular:
        other = "its labels'" if labelled else "the other language's"
        cure = f"give {other} file after it, or name its --separator"
        raise InputError(
            f"it has no regular columns, and is not JSON: {cure}; {_QUOTES}. Plain text is for a "
            "language model: train --task generate"
        )
    read, rows = Reading(table.origin), []
    for line, cells in table.rows:
        rows.append((line, cells)) if any(map(str.strip, cells)) else read.skip(line, "blank")
    width, names = usual_width(rows), table.names or []
    sample = [[*map(_clean, cells)] for _, cells in rows[:SAMPLE_ROWS]]
    full = [index for index, cells in enumerate(sample) if sum(map(bool, cells)) > 1]
    if full and table.names is None:
        found = None if header is False else rules.find_header([sample[i] for i in full], chosen)
        names = sample[full[found or 0]] if header or found is not None else []
        start = full[found or 0] + bool(names)
        for index, (line, _) in enumerate(rows[:start]):
            read.skip(line, _ABOVE if index in full[: found or 0] else _HEADER)
        if names and all(c[0].isdecimal() and len(c) == len(names) + 1 for c in sample[start:]):
            names = ["", *names]  # R gives its row numbers no name
        width = len(names) if names and any(any(c[len(names) :]) for c in sample[start:]) else width
        rows = rows[start:]
    if not rows:
        return read

    cut = [n for n, c in rows if n in table.cut or len(c) < 2 or any(map(str.strip, c[width:]))]
    if len(cut) > max(2, len(rows) / 5):
        many = f"{len(cut):,} of its {len(rows):,} rows (first at line {cut[0]})"
        raise InputError(f"{many} do not have the usual {width} columns; {_QUOTES}")
    titles, is_cut = [*names, *[""] * width][:width], set(cut)
    whole = [[*map(_clean, c), *[""] * width] for n, c in rows[:SAMPLE_ROWS] if n not in is_cut]
    source, target = rules.choose_columns(whole, titles, chosen)
    for line, cells in rows:
        if len(cells) <= max(source, target) or line in is_cut:
            read.skip(line, MALFORMED)
        elif cells[source] == titles[source] and not table.names and cells[:width] == names:
            read.skip(line, _HEADER)  # where two files were joined
        else:
            read.add(line, cells[source], cells[target])
    taken = [f"{i + 1} ({titles[i]})".removesuffix(" ()") for i in (source, target)]
    read.origin += f", {'no header, ' * (not names)}columns {taken[0]} -> {taken[1]}"
    return read
