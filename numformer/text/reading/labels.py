"""In a table of texts and labels: which row is the header, and which two columns they are."""

import re
from warnings import warn

from numformer.support.errors import InputError
from numformer.text.reading import header
from numformer.text.reading.header import Cells

_TEXT = re.compile(r"(?i)(\w+[ _.])?(text|sentence|review|comment|message|tweet|content|body)s?")
_LABEL = re.compile(r"(?i)(\w+[ _.])?(label|class|category|sentiment|target|topic|intent|tag)s?")
_NAME = re.compile(r"(?!\d+$)[\w:()-]{0,25}( [\w()-]{1,25})?")  # at most two words


def find_header(rows: list[Cells], chosen: Cells | None) -> int | None:
    """The first row, if none of its cells comes again below, and it looks like names."""
    first, below = rows[0], [row for row in rows if row != rows[0]]  # files may have been joined
    columns = [[row[i] for row in below if i < len(row)] for i in range(len(first))]
    names = {name.casefold() for name in chosen or () if not name.isdecimal()}
    if any(cell.casefold() in names for cell in first):
        return 0
    if any(cell and cell in column for cell, column in zip(first, columns, strict=True)):
        return None
    if any(_TEXT.fullmatch(cell) or _LABEL.fullmatch(cell) for cell in first):
        return 0
    if all(map(_NAME.fullmatch, first)) and any(column and _repeats(column) for column in columns):
        warn(f"{first} is taken for a header; --header no makes it a row", stacklevel=2)
        return 0
    return None


def choose_columns(rows: list[Cells], names: Cells, chosen: Cells | None) -> list[int]:
    """By name; or else the one column whose values repeat, and the one with words that do not."""
    if chosen:
        return header.choose_columns(rows, names, chosen)
    columns = {i: cells for i in range(len(names)) if (cells := [r[i] for r in rows if r[i]])}
    texts = [i for i in columns if _TEXT.fullmatch(names[i]) and not _LABEL.fullmatch(names[i])]
    labels = [i for i in columns if _LABEL.fullmatch(names[i])]
    rest = [i for i in columns if i not in texts + labels]
    if len(columns) == 2:  # the label has fewer different values, or else shorter ones
        rest.sort(key=lambda i: (len(set(columns[i])), sum(map(len, columns[i]))))
    labels = labels or (
        rest[:1] if len(columns) == 2 else [i for i in rest if _repeats(columns[i])]
    )
    words = r"\D" if len(columns) == 2 else " "  # mere numbers are more likely ids
    texts = texts or [i for i in rest if i not in labels and re.search(words, "".join(columns[i]))]
    if len(texts) != 1 or len(labels) != 1:
        shown = (f"{i + 1}: {(names[i] or columns[i][0])[:30]!r}" for i in list(columns)[:12])
        raise InputError(
            f"it is not plain which column is the text and which the label ({'; '.join(shown)}); "
            "choose them, as in --columns 1,2"
        )
    return texts + labels


def _repeats(column: Cells) -> bool:
    return len(set(column)) <= len(column) // 3
