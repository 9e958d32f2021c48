"""From a file to rows of cells, whether it is TSV, CSV, JSON or Excel's. Its name is ignored."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from warnings import warn

from numformer.support.errors import InputError
from numformer.text.reading.files import MAX_LINE_CHARACTERS, ZIP, decode, lines_of, read_bytes
from numformer.text.reading.header import meaning_of

Row = tuple[int, list[str]]  # the line on which it begins, and its cells
SAMPLE_ROWS = 500
SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "bar": "|"}
_QUOTED = re.compile(r'"[^"]*"')
_QUOTED_TSV_CELL = re.compile(r'"(?<![^\t\n]")[^"]*(?:""[^"]*)*"(?![^\t\r\n])')


class Table(NamedTuple):
    rows: list[Row]
    origin: str  # the file, and how it was read, in words
    names: list[str] | None = None  # only JSON names its columns outside the rows
    regular: bool = True  # False if no separator makes columns of most lines
    cut: Collection[int] = ()  # lines in which a sentence's own comma seems to have cut it


def read_table(path: Path, encoding: str | None = None, separator: str | None = None) -> Table:
    contents, name = read_bytes(path)
    if contents.startswith(ZIP):
        return _workbook(contents, name)
    text, origin = decode(contents, name, encoding)
    if found := re.match(r"\s*(\Z|<(\?xml|tmx|xliff|!DOCTYPE|html))", text):
        raise InputError("it is XML, such as TMX, and no table" if found[1] else "it is empty")
    if not separator and (table := _json_table(text, origin)):
        return table
    if not (mark := SEPARATORS.get(separator or "")) and separator:
        raise InputError(f"--separator is one of {', '.join(SEPARATORS)}, not {separator!r}")
    if hint := re.match(r'"?sep=([,;|\t])"?\r?\n', text):  # a line that Excel obeys
        text, mark = "\n" + text[hint.end() :], mark or hint[1]
    lines = lines_of(text)
    mark, regular = (mark, True) if mark else _separator(lines)
    origin += ", separator " + next(word for word in SEPARATORS if SEPARATORS[word] == mark)
    if mark == "\t":
        rows = [(number, line.split("\t")) for number, line in enumerate(lines, start=1)]
        quoted = '"' in text and _is_quoted_tsv(text, rows)
        return Table(_csv_rows(text, mark) if quoted else rows, origin + " with quoting" * quoted)
    rows = _csv_rows(text, mark, strict=regular)
    texts = {n: "\n".join(lines[n - 1 : n + "".join(cells).count("\n")]) for n, cells in rows}
    if spans := {n: text.count("\n") + 1 for n, text in texts.items() if "\n" in text}:
        at = max(spans, key=spans.__getitem__)  # two stray quotes can make one cell of many rows
        origin += f", {len(spans):,} row(s) of several lines (up to {spans[at]:,}, at line {at})"
    # A sentence's own comma has a space after it, and pushes the rest of the row to the right. That
    # is certain where it fills a last column that some rows leave blank or out.
    width, gap, bare = usual_width(rows), f"{mark} ", re.compile(rf"[{mark}][^ ]")
    spaced = {n for n, text in texts.items() if gap in text and gap in _QUOTED.sub("_", text)}
    uneven = any(len(cells) > 1 and (len(cells) != width or not cells[-1]) for _, cells in rows)
    pushed = ((n, len(cells)) for n, cells in rows if uneven and any(cells[max(width - 1, 2) :]))
    cut = {n for n, size in pushed if size > width or (n in spaced and bare.search(lines[n - 1]))}
    if regular and not separator and spaced - cut:
        doubt = f"line {min(spaced - cut)} of {name} may have been cut at a sentence's own '{mark}'"
        warn(f"{doubt}, which would need quotes; if it has not, name the --separator", stacklevel=2)
    return Table(rows, origin, None, regular, cut)


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells, among rows that have at least two."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], -width), default=0)


def _separator(lines: list[str]) -> tuple[str, bool]:
    """The one that cuts most rows into as many cells, and is least like the commas of prose."""
    sample = list(islice(filter(str.strip, lines), SAMPLE_ROWS)) or [""]
    text, fits = "\n".join(sample), {}
    bare = _QUOTED.sub('""', text)
    for mark in SEPARATORS.values():
        if mark in sample[0] and all(meaning_of(name).role for name in sample[0].split(mark)):
            return mark, True  # a header of known names settles it
        width = usual_width(rows := _csv_rows(text, mark, strict=False))
        spaced = bare.count(mark + " ") / max(bare.count(mark), 1)
        fits[mark] = (
            sum(len(cells) == width for _, cells in rows) / len(rows or [0]) - 0.45 * spaced
        )
    best = max(",;|", key=fits.__getitem__)
    with_tabs = sum("\t" in line for line in sample) / len(sample)  # prose has none: less proof
    if with_tabs >= (0.5 if fits[best] >= 0.5 else 0.25) and (fits[best] <= 0.9 or "\t" in bare):
        return "\t", True
    return (best, True) if fits[best] >= 0.5 else (max(",;", key=sample[0].count), False)


def _is_quoted_tsv(text: str, plain_rows: list[Row]) -> bool:
    """In Tatoeba's files a quotation mark is text, but Excel and pandas quote as in CSV."""
    if '"' in (unquoted := _QUOTED_TSV_CELL.sub("", text)):
        return False  # a program that quotes would have left no mark outside a quoted cell
    quoted = _QUOTED_TSV_CELL.findall(text)
    if any("\t" in cell or "\n" in cell for cell in quoted):
        widths = {len(cells) for _, cells in plain_rows if "".join(cells).strip()}
        return len(widths) > 1 or (widths != {2} and all("\n" not in cell for cell in quoted))
    for_commas = all("," in cell for cell in quoted) and "," not in unquoted
    by_rule = len(quoted) > 2 and (for_commas or not any(map(str.isalpha, unquoted)))
    return by_rule or any('""' in cell[1:-1] for cell in quoted)


def _csv_rows(text: str, mark: str, *, strict: bool = True) -> list[Row]:
    lines = io.StringIO(text if strict else text.replace("\r", ""), newline="\n")
    reader = csv.reader(lines, delimiter=mark, strict=strict, skipinitialspace=True)
    rows, line, usual_limit = [], 1, csv.field_size_limit(2 * MAX_LINE_CHARACTERS + 1)
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        cure = 'a cell with a " in it needs quotes around it, and that " doubled'
        raise InputError(f"line {line} breaks the rules of CSV ({error}); {cure}") from None
    finally:
        csv.field_size_limit(usual_limit)
    return rows


def _workbook(contents: bytes, name: str) -> Table:
    from openpyxl import load_workbook

    sheets = {}
    try:
        for sheet in load_workbook(io.BytesIO(contents), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # what a file declares is often wrong
            sheets[sheet.title] = [[*map(_shown, row)] for row in sheet.values]
    except Exception as error:  # damage shows in many ways
        raise InputError(f"it is not a workbook that can be read ({error})") from None
    filled = {title: sum(map(bool, chain(*rows))) for title, rows in sheets.items()}
    title = max(filled, key=filled.__getitem__)
    if others := [other for other in filled if filled[other] and other != title]:
        warn(f"only the fullest sheet of {name}, {title!r}, is read, not {others}", stacklevel=2)
    blank = [""] * max(map(len, sheets[title]), default=0)
    rows = [(number, row + blank[len(row) :]) for number, row in enumerate(sheets[title], start=1)]
    return Table(rows, f"{name}, sheet {title!r}", regular=len(blank) > 1)


def _shown(value: object) -> str:
    """Excel keeps a date as a moment at midnight, and pandas writes NaN for an empty cell."""
    text = "" if value is None or value != value else str(value)
    if len(text) > MAX_LINE_CHARACTERS:
        raise InputError(f"a cell is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
    return text.removesuffix(" 00:00:00") if hasattr(value, "date") else text


def _json_table(text: str, origin: str) -> Table | None:
    start = re.findall(r"\S.*", text[: 2 * MAX_LINE_CHARACTERS])[:20]
    if re.match(r"\s*({|\[\s*[\[{])", text) and (whole := _json(text)) is not None:
        records = list(enumerate(_records(whole), start=1))
    elif 2 * sum(_json(line) is not None for line in start) >= len(start):
        records = [(n, _json(line)) for n, line in enumerate(lines_of(text), 1) if line.strip()]
    elif re.match(r'(```.*|//.*|#.*)?\s*\[?\s*{\s*"', text):
        raise InputError("it looks like JSON, but is neither whole nor one whole record a line")
    else:
        return None
    flat = [(number, dict(_leaves(record, ""))) for number, record in records]
    fullest_first = sorted((leaves for _, leaves in flat[:SAMPLE_ROWS]), key=len, reverse=True)
    names = list(dict.fromkeys(name for leaves in fullest_first for name in leaves))
    # A line that is not JSON becomes a row of one cell, which is then reported as malformed.
    rows = [(n, [found.get(name, "") for name in names] if found else ["?"]) for n, found in flat]
    return Table(rows, f"{origin}, JSON", names)


def _records(whole: Any) -> list[Any]:
    """Those of a list, of {"data": [...]}, or of columns as pandas and Hugging Face write them."""
    parts = list(whole.values()) if isinstance(whole, dict) else [whole]
    lists = [p for p in parts if isinstance(p, list) and p and isinstance(p[0], dict | list)]
    if len(lists) > 1:
        raise InputError("it holds several lists of records; put each in a file of its own")
    if len(parts) > 10 and not lists:  # a dictionary of translations, or of records by id
        return [value if isinstance(value, dict) else [key, value] for key, value in whole.items()]
    columns = [{str(n): v for n, v in enumerate(p)} if isinstance(p, list) else p for p in parts]
    if lists or not all(isinstance(c, dict) and "".join(c).isdecimal() for c in columns):
        return lists[0] if lists else [whole]
    rows = dict.fromkeys(row for column in columns for row in column)
    return [{name: c.get(row) for name, c in zip(whole, columns, strict=False)} for row in rows]


def _json(text: str) -> Any:
    try:
        return json.loads(text, strict=False) if text.lstrip().startswith(("[", "{")) else None
    except (ValueError, RecursionError):
        return None


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """{"translation": {"en": "Hi"}} has the one leaf ("translation.en", "Hi")."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, start=1):
            yield from _leaves(item, f"{path}.{key}" if path else str(key))
    elif path:
        yield path, _shown(value)
