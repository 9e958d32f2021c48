"""The reading and the messages that several commands have in common."""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path

from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.text.reading import read_corpus
from numformer.text.reading.files import read_lines, read_text
from numformer.text.reading.streaming import arriving_lines

Lines = list[str]


def names_multi30k(args: argparse.Namespace) -> bool:
    return args.file == "multi30k" and not args.target_file and not Path(args.file).is_file()


def read_and_describe(
    label: str, files: Sequence[str | Path | None], args: argparse.Namespace, labelled: bool = False
) -> list[tuple[str, str]]:
    """Read pairs, and say what was taken, so that a wrong column shows before any time is spent."""
    first, *rest = (file for file in files if file is not None)
    if len(rest) > 1:
        raise InputError(f"{label} data is one file or two aligned ones, not {len(files)}")
    header = {"yes": True, "no": False}.get(args.header)
    reading = read_corpus(
        first,
        rest[0] if rest else None,
        args.columns,
        encoding=args.encoding,
        separator=args.separator,
        header=header,
        labelled=labelled,
    )
    source, target = (text[:100] for text in reading.pairs[0])
    unit = "row" if labelled else "pair"
    note(f"{label}: {len(reading.pairs):,} {unit}s from {reading.origin}")
    note(f"  first {unit}: {source!r} -> {target!r}")
    note(f"  skipped: {reading.describe_skipped()}")
    return reading.pairs


def read_plain_text(label: str, files: Sequence[str | None], args: argparse.Namespace) -> str:
    file, *rest = filter(None, files)
    if rest or args.columns or args.separator or args.header:
        raise InputError("a language model reads one file of plain text, with no columns or header")
    text, origin = read_text(Path(file), args.encoding)
    note(f"{label}: {len(text):,} characters from {origin}")
    return text


def answer_lines(args: argparse.Namespace, doing: str, answer: Callable[[Lines], Lines]) -> None:
    """A line out for each line in, as soon as it has come."""
    answers, out = map(answer, _lines(args, doing)), args.output
    if out and out.exists() and (out.suffix == ".npz" or (args.input and out.samefile(args.input))):
        raise InputError(f"--output would replace the input or a model, {out}")
    # Opened as a shell's > would open it, so a link, a pipe or a device stays what it is.
    with open(out, "w", encoding="utf-8", newline="") if out else nullcontext() as file:
        for lines in filter(None, answers):
            print(*lines, sep="\n", file=file, flush=True)


def _lines(args: argparse.Namespace, doing: str) -> Iterable[Lines]:
    if not args.input:
        return [args.text] if args.text else arriving_lines(sys.stdin.buffer)
    if args.text:
        raise InputError("give either sentences or --input, not both")
    lines, origin = read_lines(args.input, args.encoding)
    note(f"{doing} {len(lines):,} lines from {origin}")
    return [lines]


def show_translations(pairs: Sequence[tuple[str, str]], translations: Sequence[str]) -> None:
    for (source, target), ours in zip(pairs, translations, strict=False):
        verdict = "" if ours == target else f"   (wrong; should be: {target})"
        print(f"   {source}\n   -> {ours}{verdict}", flush=True)


def share_right(pairs: Sequence[tuple[str, str]], translations: Sequence[str]) -> str:
    right = sum(ours == target for (_, target), ours in zip(pairs, translations, strict=True))
    return f"{right} of {len(pairs)} ({right / len(pairs):.1%})"
