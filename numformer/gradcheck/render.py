"""A report as text for a terminal, and as HTML for a notebook."""

from __future__ import annotations

import html
import math
import re
import textwrap
from typing import TYPE_CHECKING

from numformer.gradcheck.compare import Row

if TYPE_CHECKING:
    from numformer.gradcheck.report import Report

_HEADER = ("gradient of", "shape", "error", "verdict", "worst element")
_WIDTH = 88


def as_text(report: Report) -> str:
    blocks = [_headline(report)]
    if report.rows:
        table = [_header(report), *map(_cells, report.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)
        blocks.append("\n".join(f"  {line}" for line in lines))
    paragraphs = [_wrap(f"{label}: {text}") for label, text in _paragraphs(report)]
    return "\n\n".join(blocks + ["\n".join(paragraphs)] * bool(paragraphs))


def as_html(report: Report) -> str:
    def line(tag: str, cells: tuple[str, ...], style: str = "") -> str:
        inner = "".join(f'<{tag} style="text-align:left">{html.escape(c)}</{tag}>' for c in cells)
        return f'<tr style="{style}">{inner}</tr>'

    colour = "#2e8b57" if report.passed else "#d1453b"
    parts = [f'<p style="color:{colour}"><b>{html.escape(_headline(report))}</b></p>']
    if report.rows:
        # A translucent red can be read on a light page and on a dark one.
        failed = "background:rgba(209,69,59,0.18)"
        rows = [line("td", _cells(row), "" if row.passed else failed) for row in report.rows]
        parts.append(f"<table>{line('th', _header(report))}{''.join(rows)}</table>")
    for label, text in _paragraphs(report):
        prose, _, code = html.escape(text).partition("\n")
        prose = re.sub("`([^`]+)`", r"<code>\1</code>", prose)
        parts.append(f"<p><b>{label}:</b> {prose}</p>" + (f"<pre>{code}</pre>" if code else ""))
    return f"<div>{''.join(parts)}</div>"


def _headline(report: Report) -> str:
    wrong, total = sum(not row.passed for row in report.rows), len(report.rows)
    count = f" ({wrong} of {total} gradient{'s' * (total != 1)} wrong)" if wrong else ""
    return f"Gradient check of {report.name}: {'passed' if report.passed else 'FAILED'}{count}"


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
        detail = f"{list(row.worst)} is {hand:.{digits}g}, should be {numeric:.{digits}g}"
    name = row.name if row.is_parameter or "input " in row.name else f"{row.name} (input)"
    return name, str(row.shape), error, verdict if row.passed else verdict.upper(), detail


def _paragraphs(report: Report) -> list[tuple[str, str]]:
    return [
        *(("Problem", problem) for problem in report.problems),
        *([("Where", report.location)] if report.location else []),
        *(("Diagnosis", diagnosis.text) for diagnosis in report.diagnoses),
        *(("Note", note) for note in report.notes),
    ]


def _wrap(paragraph: str) -> str:
    """Wrap the first line. Any further lines are a file name and code, and stay as they are."""
    prose, newline, code = paragraph.partition("\n")
    wrapped = textwrap.fill(
        prose, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return wrapped + newline + code
