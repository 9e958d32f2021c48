"""`numformer translate`"""

import argparse
import sys
from collections.abc import Iterable
from contextlib import nullcontext

from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.tasks.loading import load_translator
from numformer.text.reading.files import read_lines
from numformer.text.reading.streaming import arriving_lines


def run(args: argparse.Namespace) -> int:
    translator = load_translator(args.model)
    translated = (translator.translate(lines, args.beam_size) for lines in _sentences(args))
    out = args.output
    if out and out.exists() and (out.suffix == ".npz" or (args.input and out.samefile(args.input))):
        raise InputError(f"--output would replace the input or a model, {out}")
    # Opened as a shell's > would open it, so a link, a pipe or a device stays what it is.
    with open(out, "w", encoding="utf-8", newline="") if out else nullcontext() as file:
        for lines in filter(None, translated):
            print(*lines, sep="\n", file=file, flush=True)
    return 0


def _sentences(args: argparse.Namespace) -> Iterable[list[str]]:
    if not args.input:
        return [args.text] if args.text else arriving_lines(sys.stdin.buffer)
    if args.text:
        raise InputError("give either sentences or --input, not both")
    lines, origin = read_lines(args.input, args.encoding)
    note(f"Translating {len(lines):,} lines from {origin}")
    return [lines]
