"""Which row of a table is its header, and which two columns hold the sentences."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from warnings import warn

from numformer.support.errors import InputError

Cells = list[str]

_LANGUAGES = """
    en eng english englisch anglais inglés 英文 英语 英語, de deu ger german deutsch allemand
    alemán 德文 德语 德語, fr fra fre french français francais französisch 法文 法语, es spa spanish
    español espanol spanisch, zh zho cmn chi cn chinese mandarin chinesisch 中文 汉语 漢語, ja jp
    jpn japanese 日本語 日语 日文, ko kor korean 한국어, ru rus russian русский, it ita italian
    italiano, pt por portuguese português, nl nld dutch nederlands, pl pol polish polski, cs
    ces czech, sv swe swedish, fi fin finnish, ro ron romanian, tr tur turkish, uk ukr
    ukrainian, ar ara arabic, hi hin hindi, bn ben bengali, vi vie vietnamese, th tha thai"""
_LANGUAGE_OF = {word: names.split()[0] for names in _LANGUAGES.split(",") for word in names.split()}
_ROLES = {
    "source": "source src original input inputs from front question prompt term quelle 原文",
    "target": "target targets tgt trg dst translation translated output reference ref to back "
    "answer completion response definition ziel 译文",
    "other": "id idx index nr no number unnamed attribution credit credits license licence author "
    "url date score split corpus comment comments note notes 序号 编号",
    "text": "text sentence sentences word words phrase lang language column col us gb satz 句子",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
# These begin a word list, or a conversation, more often than they head a column.
_EVERYDAY = re.compile(r"hi|it|es|fin|ben|from|to|back|front|no|number|date|note|question|answer")
_ID = re.compile(r"^(?=.*\d)([\w#.,:/+-]+|[\d\s.,:/+-]+)$", re.ASCII)  # also dates and scores
_CREDIT = re.compile(r"CC[- ]BY|CC0|Attribution:|https?://\S+$|©.")
_SENTENCE = re.compile(r"\S\s+\S+\s+\S|[.!?。！？]\W*$")


class Meaning(NamedTuple):
    role: str = ""  # one of _ROLES, "language", or "" for a name that is not known
    language: str = ""


def meaning_of(name: str) -> Meaning:
    """Of such as "German", "source_de" or "translation.en". Every word of it must be known."""
    last = re.sub("(?<=[a-z])(?=[A-Z])", " ", name[:99].rpartition(".")[2])
    words = re.findall(r"[^\W\d_]+", last.casefold())
    roles = {"language" if word in _LANGUAGE_OF else _ROLE_OF.get(word, "") for word in words}
    if len(name) > 40 or name.strip().endswith(tuple("!?。！？")) or "" in roles:
        return Meaning()
    role = next((r for r in ("other", "target", "source", "language", "text") if r in roles), "")
    return Meaning(role, next((_LANGUAGE_OF[word] for word in words if word in _LANGUAGE_OF), ""))


def find_header(rows: list[Cells], chosen: Cells | None) -> int | None:
    """Which of the first three `rows` is the header, if any. docs/data-and-runs.md has the rule."""
    wanted = [name for name in chosen or [] if not name.isdecimal()]
    for index, cells in enumerate(rows[:3]):
        if wanted and all(_positions(name, cells) for name in wanted):
            return index
        if any(re.search(r"(.{4}|\s.*)[.!?。！？]$", cell[-200:]) for cell in cells):
            continue
        labels = [*rows, []][index + 1] if len(cells) > 2 else []  # as "en" in a column of its own
        names = [cell for cell in cells if meaning_of(cell).role and cell not in labels]
        sure = {meaning_of(name) for name in names if not _EVERYDAY.fullmatch(name.casefold())}
        plain = len(sure) > 1 or sum(name[-1].isdigit() for name in names) > 1
        if plain or (not index and _stands_out(cells, [*map(meaning_of, names)], sure, rows[1:])):
            return index
    return None


def _stands_out(cells: Cells, known: list[Meaning], sure: set[Meaning], rows: list[Cells]) -> bool:
    """Whether the first row is a header, though its names alone do not show it."""
    below = list(zip(*(row for row in rows if len(row) == len(cells)), strict=True))
    over_numbers = any(
        all(map(str.isdecimal, column)) and not _ID.match(cell)
        for cell, column in zip(cells, below, strict=False)
    )
    roles, different = {meaning.role for meaning in known}, len(set(known))
    named = different > 1 or any(re.fullmatch(r"\w+_\w+", cell) for cell in cells)
    named |= different == len(known) and any(m.role not in ("text", "other") for m in sure)
    named &= any(_mostly(_SENTENCE, column) for column in below)
    if named or (len(cells) > 2 and (over_numbers or different > 1)):
        return True
    over_numbers &= not re.search(r"\d", "".join(cells))  # as the first pair of a puzzle has
    doubtful = over_numbers or (different > 1 and roles in ({"language"}, {"source", "target"}))
    if doubtful:
        warn(f"{cells} is taken for a header; --header no makes it a pair", stacklevel=2)
    return doubtful


def choose_columns(rows: list[Cells], names: Cells, chosen: Cells | None) -> list[int]:
    """The places, from 0, of source and target. `rows` is a sample, and `names` may be blank."""
    columns = [[row[i] for row in rows if row[i]] for i in range(len(names))]
    titles = [name or "".join(column[:1]) for name, column in zip(names, columns, strict=True)]
    listing = "; ".join(f"{i}: {title[:30]!r}" for i, title in enumerate(titles[:12], start=1))
    if chosen:
        found = (_positions(name, names) for name in chosen)
        places = [each[0] for each in found if len(each) == 1 and 0 <= each[0] < len(names)]
        if len(set(places)) != 2:
            raise InputError(f"--columns {','.join(chosen)} does not name two of these: {listing}")
        return places

    meanings = [meaning_of(name) for name in names]
    by_language = sum(bool(each.language) for each in meanings if each.role != "other") == 2
    text = [i for i, column in enumerate(columns) if column]
    text = [i for i in text if meanings[i].role != "other" or len(text) == 2]
    if len(text) > 2:
        text = [i for i in text if not (_mostly(_ID, columns[i]) or _mostly(_CREDIT, columns[i]))]
    if len(text) > 2:
        text = [i for i in text if meanings[i].language or not _is_label(columns[i], by_language)]
    if len(text) != 2 or any(_is_no_sentence(columns[i], names[i]) for i in text):
        problem = f"{len(text)} columns" if len(text) > 2 else "fewer than two columns"
        raise InputError(f"{problem} hold text ({listing}); choose two, as in --columns 1,2")
    return (
        text[::-1]
        if [meanings[i].role for i in text] in (["target", "source"], ["target", "text"])
        else text
    )


def _positions(name: str, names: Cells) -> list[int]:
    exact = [int(name) - 1] if name.isdecimal() else [i for i, c in enumerate(names) if c == name]
    return exact or [i for i, c in enumerate(names) if f".{c}".lower().endswith(f".{name.lower()}")]


def _mostly(pattern: re.Pattern[str], column: Sequence[str]) -> bool:
    return sum(bool(pattern.search(cell[-200:])) for cell in column) >= 0.8 * len(column)


def _is_label(column: Cells, lenient: bool) -> bool:
    """A column that names each pair's corpus or language has a few short values."""
    few = len(column) > 1 and len(set(column)) <= max(1, len(column) // 3)
    return (lenient or few) and not any(_SENTENCE.search(value[-200:]) for value in set(column))


def _is_no_sentence(column: Cells, name: str) -> bool:
    """Numbers can be text to translate, but not as ids, or when they only go 1, 2, 3."""
    if role := meaning_of(name).role:
        return role == "other" and not _EVERYDAY.fullmatch(name.casefold())
    counts = any(column == [str(n + first) for n in range(len(column))] for first in (0, 1))
    return (counts and len(column) > 2) or all(map(_CREDIT.match, column))
