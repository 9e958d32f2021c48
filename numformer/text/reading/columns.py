"""Which row of a table is its header, and which columns are meant. A doubt is asked about."""

import re
from collections.abc import Iterable
from itertools import permutations, product

from numformer.support.errors import InputError
from numformer.text.reading.tables import Row, ask

Cells = list[str]
_USUAL = re.compile(
    r"(?i)(\w+_)?(source|src|target|tgt|text|sentence|translation|label|id|input|output|question"
    r"|answer|front|back|term|definition|column\d|english|german|french|spanish|chinese"
    r"|en|de|fr|es|zh|英文|中文)((?<=\w{4})s)?([-_ /].*)?"
)
_NAME = re.compile(r"(?!.*[.!?。！？]\W*$|(\S+\s+){3})(?=.*[^\W\d]|$).{0,40}")  # no sentence
_TITLE = re.compile(rf"{_NAME.pattern}|\w\w\.|.*\?")  # also "No.", or the question of a form
_NO_TEXT = re.compile(r"(?a)(?=.*\d)([\w#.,:/+-]+|[\d\s.,:/+-]+)$|CC[- ]BY|CC0|https?://\S+$|©.")
_REVERSED = (["target", "source"], ["tgt", "src"], ["translation", "text"])


def find_header(rows: list[Row], chosen: Cells, labelled: bool) -> int | None:
    """Its place among the first three `rows`. Any above it are titles."""
    wanted, found, doubt = [name for name in chosen if not name.isdecimal()], None, False
    for place, (_, cells) in enumerate(rows[:3]):
        others = [row for row in rows[place:] if row[1] != cells]  # two files may have been joined
        below = [(cell, c) for i, cell in enumerate(cells) if (c := _column(others, i))]
        if wanted and all(_places(name, cells) for name in wanted):
            return place
        if any(cell in column and _repeats(column) for cell, column in below):
            break  # it has a label, or a language, as the rows below have
        usual = {cell.casefold() for cell in cells if _USUAL.fullmatch(cell)}
        is_names = all(map(_NAME.fullmatch, cells))
        is_pandas = ",".join(cells).lstrip(",") in ("0", "0,1", "0,1,2")
        if is_pandas and not all(_mostly(map(_NO_TEXT.match, c)) for _, c in below):
            return place
        if is_names and len(usual) >= min(len(cells), 2):
            return place
        is_above = any("".join(c).isdecimal() or (labelled and _repeats(c)) for _, c in below)
        if is_above and all(map(_TITLE.fullmatch, cells)) and (found is None or usual):
            found = place
        if is_names and not place:
            stands_out = any(_mostly(_look(b) != _look(a) for b in c) for a, c in below)
            doubt = stands_out or bool(cells[1:]) and not any(c[:1].islower() for c in cells)
    if doubt and found is None:
        flags = {"--header yes": "if the first row names the columns", "--header no": "if not"}
        raise ask("its first row may be a header", rows, flags)
    return found


def choose_columns(rows: list[Row], names: Cells, chosen: Cells, roles: Cells) -> list[int]:
    """The place, from 0, of each role: source and target, or text and label, or only the first."""
    ways = [*product(*(_places(name, names) for name in chosen))] if chosen else []
    if chosen and (len(ways) != 1 or len({*ways[0]}) < len(chosen)):
        raise InputError(
            f"--columns {','.join(chosen)} does not fit {[*filter(None, names)] or rows[0][1]}"
        )
    ways = list(dict.fromkeys(way[: len(roles)] for way in ways or _ways(rows, names, roles)))
    if len(ways) == 1 and len(ways[0]) == len(roles):
        return list(ways[0])
    ways = (ways if ways[1:] else [*permutations(range(len(names)), len(roles))])[:6]
    flags = {f"--columns {','.join(str(i + 1) for i in way)}": way for way in ways}
    meant = {flag: " -> ".join(names[i] for i in way if names[i]) for flag, way in flags.items()}
    raise ask(f"it is not plain which columns hold the {' and the '.join(roles)}", rows, meant)


def _ways(rows: list[Row], names: Cells, roles: Cells) -> list[tuple[int, ...]]:
    """Text is what differs from row to row, and is no number, id or credit. Labels repeat."""
    columns = {i: c for i in range(len(names)) if len(c := _column(rows, i)) > len(rows) / 2}
    if roles[0] == "source":  # a column of translations may be far from finished
        half_done = [i for i in range(max(columns, default=0)) if names[i] and _column(rows, i)]
        columns = {i: _column(rows, i) for i in sorted({*columns, *half_done})}
    words = [i for i, c in columns.items() if not _mostly(map(_NO_TEXT.match, c))]
    texts = [
        i for i in words if not (_repeats(columns[i]) and all(map(_NAME.fullmatch, columns[i])))
    ]
    if roles[0] == "text":
        texts = _places("text", names) or [i for i in texts if _is_prose(columns[i])] or texts
        varied = [i for i, c in columns.items() if _repeats(c) and len(set(c)) > 1]
        labels = [i for i in (varied if len(columns) != 2 else columns) if i not in texts]
        labels = _places("label", names) or labels
        return [*product(texts, labels)] if roles[1:] else [(i,) for i in texts or columns]
    counting = [[str(n + first) for n in range(max(len(rows), 3))] for first in (0, 1)]
    if len(columns) <= 2 and not any(names[i] == "id" or c in counting for i, c in columns.items()):
        texts = list(columns)  # a puzzle's numbers are its text
    is_key = not roles[1:] and [_is_prose(columns[i]) for i in texts] == [False, True]
    if len(texts) > 2 or (is_key and not _USUAL.fullmatch(names[texts[0]])):  # as a speaker's name
        return [*permutations(texts, 2)]
    called = [re.split("[_ ]", names[i].lower())[0] for i in texts]
    return [tuple(texts[::-1] if called in _REVERSED else texts)]


def _column(rows: list[Row], place: int) -> Cells:
    return [cells[place] for _, cells in rows if any(cells[place : place + 1])]


def _places(name: str, names: Cells) -> list[int]:
    """By its number from 1; or by its name, where `en` is short for `translation.en`."""
    keys = [str(i + 1) for i in range(len(names))]
    exact = [i for i, each in enumerate(keys if name in keys else names) if name == each]
    return exact or [i for i, n in enumerate(names) if f".{n}".lower().endswith(f".{name.lower()}")]


def _look(cell: str) -> tuple[bool, bool]:
    return bool(_NAME.fullmatch(cell[:99])), cell[:1].isupper()


def _is_prose(column: Cells) -> bool:
    return _mostly(" " in cell or not cell.isascii() for cell in column)


def _mostly(answers: Iterable[object]) -> bool:
    given = list(map(bool, answers))
    return sum(given) >= 0.8 * len(given)


def _repeats(column: Cells) -> bool:
    return len(set(column)) <= len(column) // 2
