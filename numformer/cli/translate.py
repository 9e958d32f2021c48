"""`numformer translate`"""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from numformer.cli._shared import add_model_arguments, utf8_argument
from numformer.text.reading.streaming import arriving_lines
from numformer.translator import load

if TYPE_CHECKING:
    from numformer.cli._shared import Commands


def add_parser(commands: Commands) -> None:
    summary = "translate sentences, one line out for each line in"
    parser = commands.add_parser("translate", help=summary, description=summary)
    parser.add_argument(
        "text",
        nargs="*",
        type=utf8_argument,
        metavar="TEXT",
        help="a sentence in quotes (default: read UTF-8 lines from standard input)",
    )
    add_model_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    translator = load(args.model)
    for sentences in [args.text] if args.text else arriving_lines(sys.stdin.buffer):
        print(*translator.translate(sentences, args.beam_size), sep="\n", flush=True)
    return 0
