"""A line out for each line or row in: what `translate` and `classify` have in common."""

import argparse
import csv
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator

from numformer.cli._shared import table_options
from numformer.support.errors import InputError
from numformer.support.files import (
    as_cell,
    atomic_write,
    note,
    partial_of,
    printable,
    refuse_to_replace,
)
from numformer.text.reading import read_corpus
from numformer.text.reading.files import lines_of, read_text
from numformer.text.reading.streaming import arriving_lines
from numformer.text.reading.tables import is_named_a_table

Lines = list[str]
Answers = list[list[str]]  # the cells of each line
_AT_ONCE = 500  # lines


def answer_lines(
    args: argparse.Namespace,
    role: str,
    answer: Callable[[Lines], Answers],
    check: Callable[[Lines], object] = len,
) -> None:
    """`role` says which column of a table is read. `check` sees a whole file before any work."""
    if not (out := args.output):
        for answers in map(answer, _batches(args, role, check)):
            print(_as_lines(answers, ""), end="", flush=True)
        return
    if out.suffix in (".npz", ".xlsx") or (
        args.input and out.exists() and out.samefile(args.input)
    ):
        raise InputError(f"--output is a text file that is not the input, and cannot be {out}")
    refuse_to_replace(out, args.overwrite)
    refuse_to_replace(partial_of(out), args.overwrite)
    batches, kind = _batches(args, role, check), out.suffix.lower()
    is_device = out.exists() and not out.is_file()  # such as a named pipe
    with open(out, "wb") if is_device else atomic_write(out, keep_partial=True) as file:
        file.write("\ufeff".encode() if kind == ".csv" else b"")  # or Excel misreads UTF-8
        for answers in map(answer, batches):
            file.write(_as_lines(answers, kind).encode(errors="replace"))
            file.flush()


def _as_lines(answers: Answers, kind: str) -> str:
    shown = as_cell if kind in (".csv", ".tsv") else str
    rows, text = [[shown(printable(cell)) for cell in cells] for cells in answers], io.StringIO()
    if kind == ".csv":
        csv.writer(text).writerows(rows)
    return text.getvalue() or "".join("\t".join(cells) + "\n" for cells in rows)


def _batches(
    args: argparse.Namespace, role: str, check: Callable[[Lines], object]
) -> Iterable[Lines]:
    if not args.input:
        is_words = all(re.fullmatch(r"[A-Za-zÀ-ɏ',-]+", word) for word in args.text[:-1])
        if args.text[1:] and is_words and " " not in args.text[-1]:
            raise InputError(
                f'put the sentence in quotes, as in "{" ".join(args.text)}". For single words, '
                "give each a line of its own, through a pipe or --input"
            )
        return [args.text] if args.text else arriving_lines(sys.stdin.buffer)
    if args.text:
        raise InputError("give either sentences or --input, not both")
    lines, origin = _read(args, role)
    note(f"Input: {len(lines):,} lines from {origin}")
    check(lines)
    return _with_progress(lines)


def _read(args: argparse.Namespace, role: str) -> tuple[Lines, str]:
    """A table is known by its name, by a flag for tables, or by a tab in most of its lines."""
    if not (is_named_a_table(args.input) or args.columns or args.separator or args.header):
        text, origin = read_text(args.input, args.encoding)
        lines = lines_of(text)
        if 2 * sum("\t" in line.strip() for line in lines) <= len(lines):
            return lines, origin
    read = read_corpus(args.input, None, args.columns, roles=[role], **table_options(args))
    return [text for text, _ in read.pairs], f"{read.origin}; skipped: {read.describe_skipped()}"


def _with_progress(lines: Lines) -> Iterator[Lines]:
    for start in range(0, len(lines), _AT_ONCE):
        if start:
            note(f"  {start:,} of {len(lines):,} done")
        yield lines[start : start + _AT_ONCE]
