"""The ways in which a formula that is good TeX fails on GitHub.

GitHub parses Markdown first and hands what is left to MathJax. Its page "Writing mathematical
expressions" gives the two forms that Markdown leaves alone: the `math` fence, and $`...`$.
"""

import re
from collections.abc import Iterator

from tutorials.tools.pages import Block, parse

INLINE = re.compile(r"\$`([^`\n]+)`\$")
_CODE_SPAN = re.compile(r"(`+).+?\1")
# GitHub refuses macros that define others or can hide text (as reported on github/markup).
_REFUSED = re.compile(
    r"\\(operatorname|DeclareMathOperator|(re)?new(command|environment)|def|let|require"
    r"|[hv]?phantom|mbox|tag|label|href)(?![a-zA-Z])"
)
_ENVIRONMENT = re.compile(r"\\begin\{(\w+)\}.*?\\end\{\1\}", re.DOTALL)


def problems(page: str) -> list[str]:
    found: list[str] = []
    folded = False
    for piece in parse(page):
        if isinstance(piece, Block):
            if piece.language == "math":
                found += _in_formula(piece.body, folded)
            continue
        for line in piece.splitlines():
            folded = folded or "<details" in line
            found += _in_line(line, folded)
            folded = folded and "</details>" not in line
    return found


def _in_line(line: str, folded: bool) -> Iterator[str]:
    for match in INLINE.finditer(line):
        yield from _in_formula(match[1], folded)
        before, after = line[: match.start()], line[match.end() :]
        if re.search(r"[^\s(]$", before) or re.match(r"[\w`$]", after):
            yield f"needs a space on each side: {match[0]}"
        if line.startswith("#") or re.search(r"\[[^\]]*$", INLINE.sub("", before)):
            yield f"in a heading or a link: {match[0]}"
        if line.startswith("|") and "|" in match[1]:
            yield f"a bar would end the table's cell: {match[0]}"
    if "$" in _CODE_SPAN.sub("", INLINE.sub("", line)):
        yield f"a plain dollar; write $`...`$ on one line, or a math fence: {line}"


def _in_formula(tex: str, folded: bool) -> Iterator[str]:
    braces = re.sub(r"\\[\\{}]", "", tex)
    for broken, reason in [
        (folded, "not reliably rendered inside <details>"),
        (_REFUSED.search(tex), "a macro that GitHub does not render"),
        (re.search("[<>]", tex), r"may be read as HTML; write \lt or \gt"),
        (re.search(r"\\text\w*\{[^}]*_", tex), "an underscore inside text"),
        ("\\\\" in _ENVIRONMENT.sub("", tex), "a line break outside an environment"),
        (braces.count("{") != braces.count("}"), "unbalanced braces"),
        ("$" in tex, "a dollar inside a formula"),
    ]:
        if broken:
            yield f"{reason}: {tex.strip()}"
