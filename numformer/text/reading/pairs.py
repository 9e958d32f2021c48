"""From one table, or two aligned files, to sentence pairs, with a count of what was left out."""

import unicodedata
import warnings
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from numformer.support.errors import InputError
from numformer.text.reading.columns import Columns, choose_columns, find_header, parse_columns
from numformer.text.reading.files import lines_of, read_text
from numformer.text.reading.tables import SAMPLE_ROWS, Table, parse_table, usual_width

MALFORMED = "malformed, with too many or too few columns"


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
    path: str | PathLike[str],
    target_path: str | PathLike[str] | None = None,
    columns: Columns | None = None,
    *,
    encoding: str | None = None,
) -> list[tuple[str, str]]:
    """(source, target) pairs from two aligned files, or from one TSV, CSV or JSON Lines file.

    `columns` gives source and target by name or by number from 1, as in ("de", "en") or "2,1".
    Each sentence is stripped, and its accents are composed (NFC).
    """
    reading = read_corpus(path, target_path, columns, encoding=encoding)
    if MALFORMED in reading.skipped:
        warnings.warn(f"rows of {path} were skipped: {reading.describe_skipped()}", stacklevel=2)
    return reading.pairs


def read_corpus(
    path: str | PathLike[str],
    target_path: str | PathLike[str] | None = None,
    columns: Columns | None = None,
    *,
    encoding: str | None = None,
) -> Reading:
    """`read_pairs`, together with an account of how the files were understood."""
    chosen = parse_columns(columns)
    text, label = _open(Path(path), encoding)
    if target_path is not None:
        reading = _read_aligned([(text, label), _open(Path(target_path), encoding)], chosen)
    else:
        try:
            reading = _read_table(parse_table(text), label, chosen)
        except InputError as error:
            raise InputError(f"cannot read {path}: {error}") from None
    if not reading.pairs:
        raise InputError(f"there are no pairs in {path}; skipped: {reading.describe_skipped()}")
    return reading


def _open(path: Path, encoding: str | None) -> tuple[str, str]:
    text, encoding = read_text(path, encoding)
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    return text, str(path) if encoding == "utf-8" else f"{path} ({encoding})"


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _read_aligned(files: list[tuple[str, str]], chosen: list[str] | None) -> Reading:
    if chosen not in (None, ["1", "2"], ["2", "1"]):
        raise InputError("with two aligned files, --columns can only be 1,2 or 2,1")
    (source_text, source), (target_text, target) = files[::-1] if chosen == ["2", "1"] else files
    sources, targets = lines_of(source_text), lines_of(target_text)
    if all("\t" in line.strip() for line in sources[:50] + targets[:50]) and len(sources) > 2:
        raise InputError(
            f"{source} and {target} both have columns, but aligned files have one sentence a "
            "line. For a file of validation pairs, use --valid."
        )
    shorter = min(len(sources), len(targets))
    if any(line.strip() for line in sources[shorter:] + targets[shorter:]):
        raise InputError(
            f"{source} has {len(sources)} lines but {target} has {len(targets)}; "
            "aligned files need the same number"
        )
    reading = Reading(f"{source} -> {target}, aligned by line")
    for line, pair in enumerate(zip(sources, targets, strict=False), start=1):
        reading.add(line, *pair)
    return reading


def _read_table(table: Table, label: str, chosen: list[str] | None) -> Reading:
    reading = Reading(label)
    rows = []
    for line, cells in table.rows:
        if any(cell.strip() for cell in cells):
            rows.append((line, [_clean(cell) for cell in cells]))
        else:
            reading.skip(line, "blank")
    width, names = usual_width(rows), table.names
    if names is None:
        header = find_header([cells for _, cells in rows[:SAMPLE_ROWS]], width, chosen)
        full = (i for i, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1)
        start = next(full, 0) if header is None else header + 1
        names = None if header is None else rows[header][1][:width]
        for line, _ in rows[:start]:
            reading.skip(line, "title or header")
        rows = rows[start:]
    if not rows:
        return reading

    sample = [cells for _, cells in rows if len(cells) >= width and not any(cells[width:])]
    source, target = choose_columns(sample[:SAMPLE_ROWS], width, names, chosen)
    for line, cells in rows:
        if len(cells) <= max(source, target) or any(cells[width:]):
            reading.skip(line, MALFORMED)
        elif table.names is None and cells[:width] == names:  # where two files were joined
            reading.skip(line, "title or header")
        else:
            reading.add(line, cells[source], cells[target])
    malformed = reading.skipped.get(MALFORMED, [])
    if len(malformed) > max(2, len(rows) / 5):
        raise InputError(
            f"{len(malformed):,} of its {len(rows):,} rows do not have the usual {width} columns "
            f"(first at line {malformed[0]}). In CSV, a sentence with a comma needs quotes."
        )
    taken = [f"{i + 1}" + (f" ({names[i]})" if names else "") for i in (source, target)]
    reading.origin = f"{label}, {table.kind}, columns {taken[0]} -> {taken[1]}"
    return reading
