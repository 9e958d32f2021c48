"""Formulas are set by KaTeX at the build, so a page needs no script for them.

On a narrow screen, a displayed formula may break at a `\\qquad`, and where its source has a line
that begins with =, +, - or `\\cdot`. It breaks nowhere else. A test finds those that do not fit.
"""

import json
from pathlib import Path

from docutils import nodes

from tutorials.tools.site.apps import node
from tutorials.tools.site.search import PLAIN, plain
from tutorials.tools.site.slides.cutting import lines_of, side_by_side


def typeset(tree: nodes.document, work: Path, may_break: bool) -> None:
    inline, displayed = [*tree.findall(nodes.math)], [*tree.findall(nodes.math_block)]
    shapes = [_pieces(each.astext()) if may_break else [[each.astext()]] for each in displayed]
    asked = [(each.astext(), False) for each in inline]
    asked += [(line, True) for shape in shapes for formula in shape for line in formula]
    done = iter(json.loads(node(work, "typeset.cjs", asked)) if asked else [])
    for each in inline:
        html = next(done)
        each.replace_self(nodes.raw("", html, format="html", **{PLAIN: plain(html)}))
    for each, shape in zip(displayed, shapes, strict=True):
        formulas = ["".join(next(done) for _ in formula) for formula in shape]
        inside = "".join(f"<div>{formula}</div>" for formula in formulas)
        html = f'<div class="formula-row">{inside}</div>' if may_break else formulas[0]
        each.replace_self(nodes.raw("", html, format="html"))


def _pieces(tex: str) -> list[list[str]]:
    """With {} before a line, its sign keeps the space that it has between two terms."""
    formulas = map(lines_of, side_by_side(tex))
    return [[first, *(f"{{}} {line}" for line in others)] for first, *others in formulas]
