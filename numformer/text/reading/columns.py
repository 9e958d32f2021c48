"""Finding a table's header, and the two columns that hold the sentences."""

import re
from collections.abc import Sequence

from numformer.support.errors import InputError
from numformer.text.reading.names import LANGUAGE_CODES, meaning_of

Columns = str | Sequence[str | int]
Cells = list[str]

_ID = re.compile(r"^(?=.*\d)([\w#.,:/+-]+|[\d\s.,:/+-]+)$", re.ASCII)  # also dates and scores
_CREDIT = re.compile(r"CC[- ]BY|CC0|Attribution:|https?://\S+$|©")
_SENTENCE = re.compile(r"\S\s+\S+\s+\S|[.!?。！？]\W*$")
_MAX_TITLE_ROWS = 10


def parse_columns(columns: Columns | None) -> list[str] | None:
    if columns is None:
        return None
    chosen = [str(c).strip() for c in (columns.split(",") if isinstance(columns, str) else columns)]
    if len(chosen) != 2 or not all(chosen):
        raise InputError(f"--columns takes two names or numbers, as in 2,1; not {columns!r}")
    return chosen


def find_header(rows: list[Cells], width: int, chosen: list[str] | None) -> int | None:
    """Which of `rows` is the header, if any. Whatever stands above it is a title."""
    full_rows = 0
    for index, cells in enumerate(rows[: _MAX_TITLE_ROWS + 1]):
        filled = [cell for cell in cells if cell]
        if len(cells) < width or len(filled) < 2:
            continue
        names = [name for name in chosen or [] if not name.isdecimal()]
        if names and all(_positions(name, cells) for name in names):
            return index
        meanings = [meaning for cell in filled if (meaning := meaning_of(cell)) is not None]
        # "English, Englisch" names one language twice, and so is a pair.
        named = len(meanings) > 1 and (
            len(set(meanings)) > 1 or any(c[-1].isdigit() for c in filled)
        )
        if named and not any(cell.endswith(tuple(".!?。")) and " " in cell for cell in filled):
            return index
        below = [row for row in rows[index + 1 :] if len(row) == width and any(row)]
        if not full_rows and below and _stands_out(cells[:width], below):
            return index
        full_rows += 1
        if full_rows > 2:
            break
    return None


def _stands_out(cells: Cells, below: list[Cells]) -> bool:
    """Whether a row is a header by its form, though not all of its names are known."""
    if any(re.search(r"[.!?。！？]$", cell) and len(cell) > 4 for cell in cells):
        return False
    columns = list(zip(*below, strict=True))
    for cell, column in zip(cells, columns, strict=True):
        if len(cells) > 2 and not _ID.match(cell) and all(map(str.isdecimal, column)):
            return True  # a word, or nothing, above a column of numbers
    over_sentences = any(_mostly(_SENTENCE, column) for column in columns)
    labels = any(meaning_of(cell) or re.fullmatch(r"\w+_\w+", cell) for cell in cells)
    known = [meaning for cell in cells if (meaning := meaning_of(cell))]
    return over_sentences and labels and len(set(known)) == len(known) and "other" not in known[:1]


def choose_columns(
    rows: list[Cells], width: int, names: Cells | None, chosen: list[str] | None
) -> tuple[int, int]:
    """The places, from 0, of source and target. `rows` is a sample, without the header."""
    columns = [[row[i] for row in rows if i < len(row) and row[i]] for i in range(width)]
    listing = "; ".join(
        f"{i + 1}: {(names[i] if names and names[i] else ''.join(column[:1]))[:30]!r}"
        for i, column in enumerate(columns[:12])
    )
    if chosen:
        source, target = (_place(name, width, names, listing) for name in chosen)
        if source == target:
            raise InputError(f"--columns names column {source + 1} twice")
        return source, target

    meanings = [meaning_of(name) for name in names] if names else [None] * width
    text = [i for i in range(width) if columns[i] and meanings[i] != "other"]
    if len(text) > 2:
        text = [i for i in text if not (_mostly(_ID, columns[i]) or _mostly(_CREDIT, columns[i]))]
    if len(text) > 2:
        # A column that names each pair's corpus or language has a few short values.
        by_language = sum(meanings[i] in LANGUAGE_CODES for i in text) == 2
        text = [
            i
            for i in text
            if meanings[i] in LANGUAGE_CODES or not _is_label(columns[i], lenient=by_language)
        ]
    if len(text) != 2 or any(
        _counts_rows(columns[i]) or all(map(_CREDIT.match, columns[i])) for i in text
    ):
        problem = (
            f"{len(text)} columns hold text"
            if len(text) > 2
            else "two columns of sentences were not found"
        )
        raise InputError(
            f"{problem} ({listing}). Choose source and target by name or number: --columns 1,2"
        )
    source, target = text
    is_reversed = meanings[source] == "target" and meanings[target] == "source"
    return (target, source) if is_reversed else (source, target)


def _positions(name: str, names: Cells) -> list[int]:
    exact = [i for i, cell in enumerate(names) if cell == name]
    return exact or [
        i
        for i, cell in enumerate(names)
        if name.casefold() in (cell.casefold(), cell.casefold().rpartition(".")[2])
    ]


def _place(name: str, width: int, names: Cells | None, listing: str) -> int:
    places = [int(name) - 1] if name.isdecimal() else _positions(name, names or [])
    if len(places) != 1 or not 0 <= places[0] < width:
        problem = "more than one column" if len(places) > 1 else "no column"
        raise InputError(
            f"--columns names {name!r}, but there is {problem} of that name or number ({listing})"
        )
    return places[0]


def _mostly(pattern: re.Pattern[str], column: Sequence[str]) -> bool:
    return sum(bool(pattern.search(cell[-200:])) for cell in column) >= 0.8 * len(column)


def _is_label(column: Cells, lenient: bool) -> bool:
    values = set(column)
    if any(_SENTENCE.search(value[-200:]) for value in values):
        return False
    return lenient or (len(column) > 1 and len(values) <= max(1, len(column) // 3))


def _counts_rows(column: Cells) -> bool:
    """Numbers can be text to translate, but not when they only go 1, 2, 3."""
    return len(column) > 2 and any(
        column == [str(n) for n in range(first, first + len(column))] for first in (0, 1)
    )
