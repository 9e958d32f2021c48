"""`numformer translate`"""

import argparse
import sys
from collections.abc import Iterable

from numformer.support.errors import InputError
from numformer.support.files import atomic_write, note
from numformer.tasks.loading import load_translator
from numformer.text.reading.files import read_lines
from numformer.text.reading.streaming import arriving_lines


def run(args: argparse.Namespace) -> int:
    translator = load_translator(args.model)
    translated = (translator.translate(lines, args.beam_size) for lines in _sentences(args))
    if not args.output:
        for lines in filter(None, translated):
            print(*lines, sep="\n", flush=True)
        return 0
    if args.output.is_dir() or not args.output.parent.is_dir():
        raise InputError(f"--output must name a file in a folder that exists, not {args.output}")
    if args.input and args.output.exists() and args.output.samefile(args.input):
        raise InputError("--output would replace --input; name another file")
    with atomic_write(args.output) as file:
        file.writelines(f"{line}\n".encode() for lines in translated for line in lines)
    return 0


def _sentences(args: argparse.Namespace) -> Iterable[list[str]]:
    if not args.input:
        return [args.text] if args.text else arriving_lines(sys.stdin.buffer)
    if args.text:
        raise InputError("give either sentences or --input, not both")
    lines, origin = read_lines(args.input, args.encoding)
    note(f"Translating {len(lines):,} lines from {origin}")
    return [lines]
