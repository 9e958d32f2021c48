"""From text to rows of cells, whether it is JSON Lines, TSV or CSV. The file's name is ignored."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numformer.support.errors import InputError
from numformer.text.reading.files import MAX_LINE_CHARACTERS, lines_of
from numformer.text.reading.names import meaning_of

Row = tuple[int, list[str]]  # the line on which it begins, and its cells
SAMPLE_ROWS = 500
_CSV_KINDS = {",": "CSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\n])"[^"]*(?:""[^"]*)*"(?![^\t\r\n])')


@dataclass
class Table:
    kind: str
    rows: list[Row]
    names: list[str] | None = None  # only JSON names its columns outside the rows


def parse_table(text: str) -> Table:
    if hint := re.match(r"sep=([,;|\t])\r?\n", text):  # a line that Excel obeys
        return _delimited_table("\n" + text[hint.end() :], hint[1])
    beginning = text.lstrip()[: 2 * MAX_LINE_CHARACTERS]
    sample = [line for line in lines_of(beginning) if line.strip()][:SAMPLE_ROWS]
    return _json_table(text, sample) or _delimited_table(text, _delimiter(sample))


def _delimiter(sample: list[str]) -> str:
    for delimiter in ["\t", *_CSV_KINDS]:  # a header of known names settles it
        names = sample[0].split(delimiter)
        if len(names) > 1 and all(map(meaning_of, names)):
            return delimiter
    fits = {delimiter: _fit(sample, delimiter) for delimiter in _CSV_KINDS}
    best = max(fits, key=fits.__getitem__)
    # Prose is full of commas, but it has no tabs, so tabs need less proof.
    with_tabs = sum("\t" in line for line in sample) / len(sample)
    only_in_quotes = fits[best] > 0.9 and "\t" not in _without_quoted(sample)
    if with_tabs >= (0.5 if fits[best] >= 0.5 else 0.25) and not only_in_quotes:
        return "\t"
    if fits[best] >= 0.5:
        return best
    raise InputError(
        "it has no regular columns of tabs, commas or semicolons, and is not JSON Lines. "
        "If it holds one language, give the other language's file after it."
    )


def _without_quoted(lines: list[str]) -> str:
    return re.sub(r'"[^"]*"', '""', "\n".join(lines))


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells, among rows that have at least two."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], -width), default=0)


def _fit(sample: list[str], delimiter: str) -> float:
    """1 if `delimiter` cuts every row into as many cells, and less the more it looks like prose."""
    rows = _csv_rows("\n".join(sample), delimiter, strict=False)
    width = usual_width(rows)
    regular = sum(len(cells) == width for _, cells in rows)
    if not regular:
        return 0.0
    text = _without_quoted(sample)
    spaced = text.count(delimiter + " ") / max(text.count(delimiter), 1)  # as in a sentence
    return regular / len(rows) - 0.45 * spaced


def _delimited_table(text: str, delimiter: str) -> Table:
    if delimiter == "\t":
        rows = [(number, line.split("\t")) for number, line in enumerate(lines_of(text), start=1)]
        if not _is_quoted_tsv(text, rows):
            return Table("TSV", rows)
    kind = _CSV_KINDS.get(delimiter, "TSV with quoting")
    return Table(kind, _csv_rows(text, delimiter, strict=True))


def _is_quoted_tsv(text: str, plain_rows: list[Row]) -> bool:
    """In Tatoeba's files a quotation mark is text, but Excel and pandas quote as in CSV."""
    quoted = _QUOTED_TSV_CELL.findall(text)
    if not quoted or sum(cell.count('"') for cell in quoted) != text.count('"'):
        return False  # a program that quotes would have left no mark outside a quoted cell
    if any("\t" in cell or "\n" in cell for cell in quoted):
        return len({len(cells) for _, cells in plain_rows if "".join(cells).strip()}) > 1 or all(
            "\n" not in cell for cell in quoted
        )
    unquoted = _QUOTED_TSV_CELL.sub("", text)
    return (
        any('""' in cell[1:-1] for cell in quoted)
        or (len(quoted) > 2 and not any(character.isalpha() for character in unquoted))
        or (len(quoted) > 2 and all("," in cell for cell in quoted) and "," not in unquoted)
    )


def _csv_rows(text: str, delimiter: str, *, strict: bool) -> list[Row]:
    lines = io.StringIO(text if strict else text.replace("\r", ""), newline="\n")
    reader = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=True)
    rows: list[Row] = []
    line = 1
    usual_limit = csv.field_size_limit(2 * MAX_LINE_CHARACTERS + 1)
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'the row at line {line} breaks the rules of CSV ({error}). A cell with a " in it '
            'needs quotes around it, and that " doubled.'
        ) from None
    finally:
        csv.field_size_limit(usual_limit)
    return rows


def _json_table(text: str, sample: list[str]) -> Table | None:
    records: list[tuple[int, Any]]
    whole = _json(text) if re.match(r"\s*\[\s*[\[{]", text) else None
    if whole is not None:
        kind, records = "JSON", list(enumerate(whole, start=1))
    elif 2 * sum(_json(line) is not None for line in sample[:20]) >= len(sample[:20]):
        lines = enumerate(lines_of(text), start=1)
        kind, records = "JSON Lines", [(n, _json(line)) for n, line in lines if line.strip()]
    elif re.match(r'\s*\[?\s*{\s*"', text):
        raise InputError("it looks like JSON, but is neither a list nor one whole record a line")
    else:
        return None
    flat = [(number, dict(_leaves(record, ""))) for number, record in records]
    fullest_first = sorted((leaves for _, leaves in flat[:SAMPLE_ROWS]), key=len, reverse=True)
    names = list(dict.fromkeys(name for leaves in fullest_first for name in leaves))
    # Keys have no order, and exporters often sort them, so English is put first.
    names.sort(key=lambda name: meaning_of(name) != "en")
    # A line that is not JSON becomes a row of one cell, which is then reported as malformed.
    rows = [
        (number, [leaves.get(name, "") for name in names] if leaves else ["not a record"])
        for number, leaves in flat
    ]
    return Table(kind, rows, names)


def _json(text: str) -> dict[str, Any] | list[Any] | None:
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """{"translation": {"en": "Hi"}} has the one leaf ("translation.en", "Hi")."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, start=1):
            yield from _leaves(item, f"{path}.{key}" if path else str(key))
    elif path:
        missing = value is None or value != value  # pandas writes NaN for an empty cell
        yield path, "" if missing else str(value)
