"""Where a paragraph, a formula or a listing may be cut."""

import ast
import math
import re
import textwrap

_MAX_LINES = 20  # of code on a slide
_STUB = 4  # so few lines, such as a class's first, join those that follow
_SHORT = 40  # bytes, which is about 40 letters or 13 Chinese characters
_SENTENCE_END = r"[.?!][)*]?\s+|[。？！][）”]?"
_GAP = r"(?:\\qquad\s*)+(?:\\quad)?"
_ALIGNED = re.compile(r"\\begin\{aligned\}(.*)\\end\{aligned\}", re.DOTALL)


def sentences(paragraph: str) -> list[str]:
    """A short one, such as "So:", says little alone, and is joined to its neighbour."""
    found, start = [], 0
    for stop in _outside_brackets(_SENTENCE_END, paragraph):
        sentence, rest = paragraph[start : stop.end()], paragraph[stop.end() :]
        if min(len(sentence.encode()), len(rest.encode())) >= _SHORT:
            found.append(sentence.strip())
            start = stop.end()
    return [*found, paragraph[start:].strip()]


def side_by_side(tex: str) -> list[str]:
    """The formulas that wide gaps separate."""
    return _split(_GAP, tex)


def lines_of(tex: str) -> list[str]:
    """Cut before each line that begins with a sign."""
    return _split(r"\n *(?=[-+=]|\\cdot )", tex)


def rows(tex: str) -> list[list[str]]:
    """The cells of each row. A chain that is written on several lines has a row for each `=`."""
    if aligned := _ALIGNED.fullmatch(tex):
        return [_split("&", row) for row in _split(r"\\\\", aligned[1])]
    if re.search(r"\n *=", tex):
        left, *rights = _split("=", tex)
        return [["" if i else left, f"= {right}"] for i, right in enumerate(rights)]
    return [[tex]]


def listings(code: str) -> list[tuple[str, str]]:
    """Parts that each fit a slide, with the name of the class or function that each is inside."""
    lines = code.splitlines()
    parts, start = [], 0
    for name, _, end in _spans(ast.parse(code).body, 0, len(lines), ""):
        if end - start > _STUB or end == len(lines):
            parts.append((name, textwrap.dedent("\n".join(lines[start:end])).strip("\n") + "\n"))
            start = end
    return parts


def _spans(body: list[ast.stmt], start: int, end: int, name: str) -> list[tuple[str, int, int]]:
    """A method is cut only if it is too long alone, and then evenly, between statements."""
    even = (end - start) / math.ceil((end - start) / _MAX_LINES)
    ends = [*(statement.end_lineno or 0 for statement in body[:-1]), end]
    spans: list[tuple[str, int, int]] = []
    has_room = False
    for statement, first, last in zip(body, [start, *ends], ends, strict=False):
        if last - first > _MAX_LINES and hasattr(statement, "body"):
            inner = f"{name}.{getattr(statement, 'name', '')}".strip(".")
            spans += _spans(statement.body, first, last, inner)
            has_room = False
            continue
        if has_room and last - spans[-1][1] <= _MAX_LINES:
            first = spans.pop()[1]
        spans.append((name, first, last))
        has_room = last - first < even
    return spans


def _split(separator: str, text: str) -> list[str]:
    found = _outside_brackets(separator, text)
    starts, ends = [0, *(each.end() for each in found)], [*(each.start() for each in found), None]
    return [text[start:end].strip() for start, end in zip(starts, ends, strict=True)]


def _outside_brackets(pattern: str, text: str) -> list[re.Match[str]]:
    """Code, bold type and TeX's environments count as brackets too."""

    def is_closed(before: str) -> bool:
        before = re.sub("`[^`]*`", "", before)
        opened = len(re.findall(r"[(\[{（]|\\begin", before))
        closed = len(re.findall(r"[)\]}）]|\\end", before))
        return opened == closed and "`" not in before and before.count("**") % 2 == 0

    return [each for each in re.finditer(pattern, text) if is_closed(text[: each.end()])]
