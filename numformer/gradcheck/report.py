"""The result of a check, and how it reads in a terminal and in a notebook."""

from __future__ import annotations

import html
import math
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from numformer.core import Array
from numformer.gradcheck.explain.sentences import Diagnosis
from numformer.gradcheck.measure.arrays import first_largest
from numformer.gradcheck.measure.comparison import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADER = ("gradient of", "shape", "error", "verdict", "worst element")
_WIDTH = 88


@dataclass(frozen=True, repr=False)
class Report:
    """What a gradient check found. Print it, or leave it as the last line of a notebook cell."""

    name: str
    verdict: Literal["passed", "incomplete", "failed"]
    rows: tuple[Row, ...] = ()
    problems: tuple[str, ...] = ()  # failures that belong to no row, such as an exception
    location: str | None = None  # in a layer with children: a sentence on where the mistake is
    culprits: tuple[str, ...] = ()  # the dotted paths of the innermost wrong children
    diagnoses: tuple[Diagnosis, ...] = ()
    notes: tuple[str, ...] = ()  # what this check could not see
    _sweep: Callable[[str], tuple[Array, Array]] | None = field(default=None, compare=False)
    findings: tuple[str, ...] = ()  # what experiments established, short of a cause
    repairs: tuple[str, ...] = ()  # edits of the user's lines with which the gradients are right
    unchecked: tuple[str, ...] = ()  # arrays that matter, or were returned, and have no row
    assumed: tuple[str, ...] = ()  # how backward was called, and which array is whose gradient
    gaps: tuple[str, ...] = ()  # what was not compared, and how to complete or waive it
    unreached: tuple[str, ...] = ()  # the expressions of forward of which a branch never ran

    @property
    def passed(self) -> bool:
        """Every gradient that a reader would expect was compared, and is right."""
        return self.verdict == "passed"

    @property
    def error(self) -> float:
        """The largest error of any row that has one."""
        return max((row.error for row in self.rows if not math.isnan(row.error)), default=0.0)

    def __bool__(self) -> bool:
        return self.passed  # or `assert check_gradients(...)` could never fail

    def __str__(self) -> str:
        return as_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return _as_html(self)

    def plot(self, name: str | None = None) -> Figure:
        """Draw hand-written, numeric and their difference, for the named row or the worst."""
        from numformer.gradcheck import plots

        return plots.side_by_side(self._row(name))

    def plot_steps(self, name: str | None = None) -> Figure:
        """Draw error against step size. A right gradient makes a V, a wrong one a flat line."""
        from numformer.gradcheck import plots

        row = self._row(name)
        assert self._sweep is not None
        return plots.error_against_step(row.name, *self._sweep(row.name))

    def _row(self, name: str | None) -> Row:
        rows = [row for row in self.rows if name in (None, row.name)]
        if not self.rows:
            raise ValueError(
                f"no gradient of {self.name} was measured, so there is nothing to draw"
            )
        if not rows:
            names = ", ".join(row.name for row in self.rows)
            raise ValueError(f"there is no row called {name!r}; choose from {names}")
        rows = [row for row in rows if not row.passed] or rows
        rows = [row for row in rows if row.verdict != "zero"] or rows
        return rows[first_largest(np.array([row.error for row in rows]))]


def as_text(report: Report, most_rows: float = math.inf) -> str:
    """A whole model has fifty gradients. Beyond `most_rows`, the first wrong ones are shown."""
    opening = [_wrap(f"{label}: {text}") for label, text in _opening(report)]
    blocks, rows = ["\n".join([_headline(report), *opening])], list(report.rows)
    if len(rows) > most_rows:
        rows = [row for row in rows if not row.passed][: int(most_rows)] or rows
    if rows:
        table = [_header(report), *map(_cells, rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)
        blocks.append("\n".join(f"  {line}" for line in lines))
    paragraphs = [_wrap(f"{label}: {text}") for label, text in _paragraphs(report)]
    return "\n\n".join(blocks + ["\n".join(paragraphs)] * bool(paragraphs))


def _as_html(report: Report) -> str:
    def line(tag: str, cells: tuple[str, ...], style: str = "") -> str:
        inner = "".join(f'<{tag} style="text-align:left">{html.escape(c)}</{tag}>' for c in cells)
        return f'<tr style="{style}">{inner}</tr>'

    def paragraph(label: str, text: str) -> str:
        prose, _, code = html.escape(text).partition("\n")
        prose = re.sub("`([^`]+)`", r"<code>\1</code>", prose)
        return f"<p><b>{label}:</b> {prose}</p>" + (f"<pre>{code}</pre>" if code else "")

    colour = {"passed": "#2e8b57", "incomplete": "#b7791f", "failed": "#d1453b"}[report.verdict]
    parts = [f'<p style="color:{colour}"><b>{html.escape(_headline(report))}</b></p>']
    parts += [paragraph(*each) for each in _opening(report)]
    if report.rows:
        # A translucent red can be read on a light page and on a dark one.
        failed = "background:rgba(209,69,59,0.18)"
        rows = [line("td", _cells(row), "" if row.passed else failed) for row in report.rows]
        parts.append(f"<table>{line('th', _header(report))}{''.join(rows)}</table>")
    parts += [paragraph(*each) for each in _paragraphs(report)]
    return f"<div>{''.join(parts)}</div>"


def _headline(report: Report) -> str:
    wrong, total = sum(not row.passed for row in report.rows), len(report.rows)
    count = f" ({wrong} of {total} gradient{'s' * (total != 1)} wrong)" if wrong else ""
    verdict = report.verdict if report.passed else report.verdict.upper()
    return f"Gradient check of {report.name}: {verdict}{count}"


def _header(report: Report) -> tuple[str, ...]:
    return (*_HEADER[:-1], "" if all(row.passed for row in report.rows) else _HEADER[-1])


def _cells(row: Row) -> tuple[str, ...]:
    error = "-" if math.isnan(row.error) else f"{row.error:.1e}"
    verdict = "ok (zero)" if row.verdict == "zero" else row.verdict
    detail = ""
    if row.hand_written is not None and row.verdict == "wrong shape":
        detail = f"has shape {row.hand_written.shape}"
    elif row.hand_written is not None and row.worst is not None:
        hand, numeric = row.hand_written[row.worst] + 0.0, row.numeric[row.worst] + 0.0
        digits = 4 if row.error > 1e-2 else 7
        where = list(row.worst) or "it"
        detail = f"{where} is {hand:.{digits}g}, should be {numeric:.{digits}g}"
    return row.label, str(row.shape), error, verdict if row.passed else verdict.upper(), detail


def _opening(report: Report) -> list[tuple[str, str]]:
    unchecked = ", ".join(f"`{name}`" for name in report.unchecked)
    return [("Unchecked", f"{unchecked}.")] * bool(unchecked) + [
        ("Assumed", a) for a in report.assumed
    ]


def _paragraphs(report: Report) -> list[tuple[str, str]]:
    return [
        *(("Problem", problem) for problem in report.problems),
        *([("Where", report.location)] if report.location else []),
        *(("Diagnosis", diagnosis.text) for diagnosis in report.diagnoses),
        *(("Repair", repair) for repair in report.repairs),
        *(("Finding", finding) for finding in report.findings),
        *(("Incomplete", gap) for gap in report.gaps),
        *(("Note", note) for note in report.notes),
    ]


def _wrap(paragraph: str) -> str:
    """Wrap the first line. Any further lines are a file name and code, and stay as they are."""
    prose, newline, code = paragraph.partition("\n")
    wrapped = textwrap.fill(
        prose, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return wrapped + newline + code
