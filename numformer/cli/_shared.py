"""Arguments and messages that several commands have in common."""

import argparse
import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from numformer.errors import InputError
from numformer.text.reading import read_corpus

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def number(kind: type[int] | type[float], *, zero: bool = False) -> Callable[[str], float]:
    """An argument type for numbers above 0, or from 0."""

    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = -1
        if not (0 < value < math.inf or (zero and value == 0)):
            wanted = "a whole number" if kind is int else "a number"
            bound = "of 0 or more" if zero else "above 0"
            raise argparse.ArgumentTypeError(f"needs {wanted} {bound}, not {text!r}")
        return value

    return parse


def utf8_argument(text: str) -> str:
    """In an ASCII locale, Python hands over other bytes undecoded. Read them as UTF-8."""
    if any("\udc80" <= character <= "\udcff" for character in text):
        return os.fsencode(text).decode("utf-8", "replace")
    return text


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        metavar="DIR",
        help="a run folder or model file (default: the packaged English-German model)",
    )
    parser.add_argument(
        "--beam-size", type=number(int), default=5, metavar="N", help="1 is greedy (default: 5)"
    )


def add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a TSV, CSV or JSON Lines file of pairs, or `multi30k`"
    )
    parser.add_argument(
        "target_file",
        nargs="?",
        metavar="TARGET_FILE",
        help="translations of FILE, line by line, if FILE has only the source sentences",
    )
    parser.add_argument(
        "--columns",
        type=utf8_argument,
        metavar="SOURCE,TARGET",
        help="by name or by number from 1; 2,1 reverses a two-column file",
    )
    parser.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8)")


def names_multi30k(args: argparse.Namespace) -> bool:
    return args.file == "multi30k" and not args.target_file and not Path(args.file).is_file()


def read_and_describe(
    label: str, files: Sequence[str | Path | None], args: argparse.Namespace
) -> list[tuple[str, str]]:
    """Read pairs, and say what was taken, so that a wrong column shows before any time is spent."""
    first, *rest = (file for file in files if file is not None)
    if len(rest) > 1:
        raise InputError(f"{label} data is one file or two aligned ones, not {len(files)}")
    reading = read_corpus(first, rest[0] if rest else None, args.columns, encoding=args.encoding)
    source, target = (text[:100] for text in reading.pairs[0])
    note(f"{label}: {len(reading.pairs):,} pairs from {reading.origin}")
    note(f"  first pair: {source!r} -> {target!r}")
    note(f"  skipped: {reading.describe_skipped()}")
    return reading.pairs
