"""Messages that several commands have in common."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.text.reading import read_corpus


def names_multi30k(args: argparse.Namespace) -> bool:
    return args.file == "multi30k" and not args.target_file and not Path(args.file).is_file()


def read_and_describe(
    label: str, files: Sequence[str | Path | None], args: argparse.Namespace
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
    )
    source, target = (text[:100] for text in reading.pairs[0])
    note(f"{label}: {len(reading.pairs):,} pairs from {reading.origin}")
    note(f"  first pair: {source!r} -> {target!r}")
    note(f"  skipped: {reading.describe_skipped()}")
    return reading.pairs


def show_translations(pairs: Sequence[tuple[str, str]], translations: Sequence[str]) -> None:
    for (source, target), ours in zip(pairs, translations, strict=False):
        verdict = "" if ours == target else f"   (wrong; should be: {target})"
        print(f"   {source}\n   -> {ours}{verdict}", flush=True)


def share_right(pairs: Sequence[tuple[str, str]], translations: Sequence[str]) -> str:
    right = sum(ours == target for (_, target), ours in zip(pairs, translations, strict=True))
    return f"{right} of {len(pairs)} ({right / len(pairs):.1%})"
