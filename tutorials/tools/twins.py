"""The Chinese pages, kept in step with their English originals.

A twin's prose is its own. Its blocks, pictures and formulas are copied from the original. Under
each heading, a comment names the English section, and has a stamp of the prose that was translated.
If the formulas come in another order, it then lists their places in the English.
"""

import hashlib
import json
import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache
from itertools import count
from pathlib import Path

from numformer.text.scoring import HAN
from tutorials.tools.github_math import INLINE
from tutorials.tools.pages import COURSE, LOCAL_LINK, Block, PageError, chapters, parse

CHINESE = COURSE / "zh"
FORMULA_WORDS = CHINESE / "formula-words.json"
DONE, UNTRANSLATED = "done", "untranslated"  # in place of a stamp

_NOTICE = "> 本页由 AI 模型译自[英文原文]({})（model-translated）。如有出入，以原文为准。"
_STALE = "> **本节的译文已过时**：[英文原文]({})后来有改动，译文还没有跟上。"
_NEW = "> **本节尚未翻译**，下面是[英文原文]({})。"
_GONE = "> **本节的译文已过时**：[英文原文]({})里已经没有这一节了。"
_SLOT = "\0"
_FENCED = r"^```.*\n(?:.*\n)*?```$"
_COPIED = re.compile(rf"(?m){_FENCED}(?:\n\n{_FENCED})*|^!\[.*\]\(.*\)$")
_PICTURE = re.compile(r"\A\n\n!\[.*\](?=\()")
_FORMULA = re.compile(r"(?m)^```math\n(?:.*\n)*?```$")
_WORDS = re.compile(r"(\\text\{ *)([^{}]*?)( *\})")
_HEADING = re.compile(r"(?m)^#+ (.*)")
_COMMENT = re.compile(r"\n<!-- original: (.*?) \| (\w+)(?: \|([ \d]*))? -->")


@dataclass(frozen=True)
class _Section:
    prose: str  # from the heading on, with a slot for each picture and each run of blocks
    copied: tuple[str, ...]
    original: str  # the English heading
    stamp: str
    order: tuple[int, ...] = ()  # the place in the English of each of its formulas, from 1
    place: int = 0  # among its page's sections

    @property
    def formulas(self) -> list[str]:
        return [match[0] for match in INLINE.finditer(self.prose)]

    def text(self, below_heading: str) -> str:
        copied = iter(self.copied)
        prose = re.sub(f"\n\n{_SLOT}", lambda _: next(copied), self.prose.rstrip())
        return f"{prose}\n\n".replace("\n", f"{below_heading}\n", 1)


@cache
def twins() -> list["Twin"]:
    root = COURSE.parent
    pairs = {root / "README.md": root / "README.zh-CN.md"}
    for page in [COURSE / "README.md", *chapters(), root / "docs" / "exercises.md"]:
        pairs[page] = CHINESE / page.name
    return [Twin(original, path, pairs) for original, path in pairs.items()]


class Twin:
    def __init__(self, original: Path, path: Path, others: dict[Path, Path]) -> None:
        """`others` has the twin of each English page, for the links of what is copied."""
        self.original, self.path, self.others = original, path, others
        self.way_back = _relative(original, path)

    def fill(self) -> list[str]:
        """Copy and stamp. Returns any lines of Chinese that this has replaced."""
        old, text = self._text(), self._joined([s.text(_comment(s)) for _, s in self._filled()])
        self.path.write_text(text, encoding="utf-8", newline="\n")
        return [line for line in old.splitlines() if re.search(HAN, line) and line not in text]

    def differences(self) -> list[str]:
        """The sections whose blocks, pictures or formulas are not the original's."""
        pairs = self._pairs()
        places = [old.place for _, old in pairs if old]
        differing = ["its sections are in another order"] * (places != sorted(places))
        for english, old in pairs:
            new = self._in_step(english, old)
            had = (old.copied, old.formulas) if old else ((), [])
            if (tuple(filter(None, new.copied)), new.formulas) != had:
                differing.append(f"{_name(new)} differs in its code, pictures or formulas")
            elif old and old.stamp == DONE:
                differing.append(f"{_name(new)} is marked as done, and needs its stamp")
        return differing

    def stale(self) -> list[str]:
        """The sections whose prose waits for a translator, each with the reason."""
        return [
            f"{_name(section)} {why}"
            for english, section in self._filled()
            if (why := _why_stale(english, section))
        ]

    def marked(self) -> str:
        """The page for its readers, with a warning on each stale section."""

        def warning(english: _Section | None, section: _Section) -> str:
            said = _GONE if not english else _NEW if section.stamp == UNTRANSLATED else _STALE
            return f"\n\n{said.format(self.way_back)}" if _why_stale(english, section) else ""

        return self._joined([s.text(warning(english, s)) for english, s in self._filled()])

    def headings(self) -> list[tuple[str, str, int | None]]:
        """For each: itself, the English, and the English's place among its page's headings."""
        found: list[tuple[str, str, int | None]] = []
        places = count()
        for english, section in self._filled():
            first, *own = _HEADING.findall(section.prose)
            found.append((first, english.original, next(places)) if english else (first, "", None))
            found += [(heading, "", None) for heading in own]
        return found

    def _joined(self, sections: list[str]) -> str:
        notice = f"\n\n{_NOTICE.format(self.way_back)}\n\n"
        return "".join(sections).replace("\n\n", notice, 1).rstrip() + "\n"

    def _filled(self) -> list[tuple[_Section | None, _Section]]:
        pairs = [(english, old) for english, old in self._pairs() if english or not _is_a_copy(old)]
        return [(english, self._in_step(english, old)) for english, old in pairs]

    def _pairs(self) -> list[tuple[_Section | None, _Section | None]]:
        english = _english_sections(self.original.read_text(encoding="utf-8"))
        return _paired(english, _chinese_sections(self._text()))

    def _text(self) -> str:
        text = self.path.read_text(encoding="utf-8-sig") + "\n" if self.path.exists() else ""
        return text.replace(f"\n\n{_NOTICE.format(self.way_back)}", "", 1)

    def _in_step(self, english: _Section | None, old: _Section | None) -> _Section:
        if not english:
            assert old
            return replace(old, copied=("",) * len(old.copied))
        copied = tuple(
            self._relinked(e) if _PICTURE.search(e) else _in_chinese(e) for e in english.copied
        )
        if not old or _is_a_copy(old):
            return _Section(self._relinked(english.prose), copied, english.original, UNTRANSLATED)
        new = _with_copied(replace(old, original=english.original), copied)
        if new.stamp == DONE:
            new = replace(new, stamp=english.stamp, order=_order(english, new))
        elif len(copied) != len(old.copied) and new.copied != old.copied:
            new = replace(new, stamp="stale")  # where its blocks now stand is a guess
        if new.stamp != english.stamp:
            return new
        order = new.order or range(1, len(english.formulas) + 1)
        if len(order) != len(new.formulas):
            raise PageError(
                f"{_name(new)} must have as many formulas as the English, {len(order)}; "
                "or has the next heading lost its comment?"
            )
        formulas = [english.formulas[place - 1] for place in order]
        if formulas != new.formulas and sorted(formulas) == sorted(new.formulas):
            # Either page may have been the one that changed, and a wrong guess would garble it.
            raise PageError(
                f"{_name(new)} has its formulas in a new order; once each is in its right "
                f"sentence, write {DONE} in place of the stamp"
            )
        return replace(new, prose=INLINE.sub(lambda _: formulas.pop(0), new.prose))

    def _relinked(self, text: str) -> str:
        def relink(link: re.Match[str]) -> str:
            target = Path(os.path.normpath(self.original.parent / link[1]))
            return _relative(target if link[2] else self.others.get(target, target), self.path)

        return LOCAL_LINK.sub(relink, text.replace("](#", f"]({self.original.name}#"))


def untranslated_phrases() -> list[str]:
    """In the displayed formulas. A single word may be a variable's name, and is not asked for."""
    texts = (twin.original.read_text(encoding="utf-8") for twin in twins())
    found = (m[2] for text in texts for tex in _FORMULA.findall(text) for m in _WORDS.finditer(tex))
    return [each for each in dict.fromkeys(found) if " " in each and each not in _formula_words()]


def _in_chinese(blocks: str) -> str:
    def translated(words: re.Match[str]) -> str:
        return words[1] + _formula_words().get(words[2], words[2]) + words[3]

    return _FORMULA.sub(lambda formula: _WORDS.sub(translated, formula[0]), blocks)


@cache
def _formula_words() -> dict[str, str]:
    return dict(json.loads(FORMULA_WORDS.read_text(encoding="utf-8-sig")))


def _cut(text: str, starts: str) -> list[tuple[str, tuple[str, ...]]]:
    """The page, cut before each match of `starts`: the prose, and what is copied in it."""
    for block in parse(text):
        if isinstance(block, Block) and re.search("(?m)^```", block.body):
            raise PageError(f"a fence is missing after line {block.line} or so")
    copied = (f"\n\n{each}" for each in _COPIED.findall(text))
    before, *parts = re.split(f"(?m)^(?={starts})", _COPIED.sub(_SLOT, text))
    if before.strip() or _SLOT in "".join(parts).replace(f"\n\n{_SLOT}", ""):
        raise PageError("a page begins with its heading, and has an empty line before each block")
    return [(part, tuple(next(copied) for _ in range(part.count(_SLOT)))) for part in parts]


def _english_sections(text: str) -> list[_Section]:
    sections = []
    for prose, copied in _cut(text, "#+ "):
        captions = [caption for each in copied for caption in _PICTURE.findall(each)]
        words = " ".join([*INLINE.sub("$", prose).split(), *captions])
        stamp = hashlib.sha256(words.encode()).hexdigest()[:8]
        sections.append(_Section(prose, copied, _HEADING.findall(prose)[0], stamp))
    return sections


def _chinese_sections(text: str) -> list[_Section]:
    """A heading with no comment is the twin's own, and belongs to the section above it."""
    sections = []
    for prose, copied in _cut(text, "#+ .*\n<!-- original: "):
        comment = _COMMENT.search(prose)
        order = tuple(map(int, ((comment and comment[3]) or "").split()))
        if not comment or sorted(order) != [*range(1, len(order) + 1)]:
            raise PageError(f"the comment below {prose.splitlines()[0]!r} is damaged")
        prose = prose.replace(comment[0], "", 1)
        sections.append(
            _Section(prose, copied, comment[1], comment[2].lower(), order, len(sections))
        )
    return sections


def _paired(
    english: list[_Section], chinese: list[_Section]
) -> list[tuple[_Section | None, _Section | None]]:
    """In the English order. Sections may have been moved, renamed, added or removed there."""
    partner: dict[int, int] = {}
    for is_match in (
        lambda e, c: english[e].stamp == chinese[c].stamp,
        lambda e, c: english[e].original == chinese[c].original,
        lambda e, c: partner.get(e - 1, -1 if e == 0 else None) == c - 1,  # in the same place
    ):
        for e in range(len(english)):
            free = [c for c in range(len(chinese)) if c not in partner.values() and is_match(e, c)]
            if free and e not in partner:
                partner[e] = free[0]
    pairs: list[tuple[_Section | None, _Section | None]] = []
    for e, section in enumerate(english):
        pairs.append((section, chinese[partner[e]] if e in partner else None))
        c = partner.get(e, len(chinese)) + 1
        while c < len(chinese) and c not in partner.values():  # its prose is kept, for a translator
            pairs.append((None, chinese[c]))
            c += 1
    return pairs


def _with_copied(section: _Section, new: tuple[str, ...]) -> _Section:
    """Each takes the place of the one that it was. One that is new follows the one before it."""
    old = section.copied
    if len(old) == len(new):
        changes = [("replace", 0, len(old), 0, len(new))]
    else:
        keys = [[_PICTURE.sub("", each) for each in side] for side in (old, new)]
        changes = SequenceMatcher(None, *keys, autojunk=False).get_opcodes()
    slots = [""] * (len(old) + 1)  # the first is for what comes before all the old ones
    for _, i, i_end, j, j_end in changes:
        for step, each in enumerate(new[j:j_end]):
            if i + step < i_end and (caption := _PICTURE.search(old[i + step])):
                each = _PICTURE.sub(caption[0].replace("\\", r"\\"), each)
            slots[min(i + step + 1, i_end)] += each
    if not old:
        prose = section.prose.rstrip() + f"\n\n{_SLOT}\n\n" * bool(new)
        return replace(section, prose=prose, copied=tuple(slots) if new else ())
    return replace(section, copied=(slots[0] + slots[1], *slots[2:]))


def _order(english: _Section, section: _Section) -> tuple[int, ...]:
    """Of a section that has just been translated: where each formula stands in the English."""
    theirs, ours = Counter(english.formulas), Counter(section.formulas)
    if odd := [*(theirs - ours), *(ours - theirs)]:
        raise PageError(f"{_name(section)} must have {odd[0]} as often as the English does")
    left = dict(enumerate(english.formulas, start=1))
    order = []
    for formula in section.formulas:
        order.append(next(place for place in left if left[place] == formula))
        del left[order[-1]]
    return () if order == sorted(order) else tuple(order)


def _is_a_copy(section: _Section | None) -> bool:
    """Nobody has begun to translate it, so it can go on following the English."""
    return bool(section and section.stamp == UNTRANSLATED and not re.search(HAN, section.prose))


def _why_stale(english: _Section | None, section: _Section) -> str:
    if not english:
        return "is gone from the English"
    if section.stamp == UNTRANSLATED:
        return "is not translated yet"
    return "is stale: the English has changed" if section.stamp != english.stamp else ""


def _comment(section: _Section) -> str:
    order = f" | {' '.join(map(str, section.order))}" if section.order else ""
    return f"\n<!-- original: {section.original} | {section.stamp}{order} -->"


def _name(section: _Section) -> str:
    heading = _HEADING.findall(section.prose)[0]
    return f'"{heading}"' + f' ("{section.original}")' * (heading != section.original)


def _relative(target: Path, page: Path) -> str:
    return Path(os.path.relpath(target, page.parent)).as_posix()
