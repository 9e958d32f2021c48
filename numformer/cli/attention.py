"""`numformer attention`"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from numformer import plots
from numformer.cli._shared import add_model_arguments, note, utf8_argument
from numformer.translator import load

if TYPE_CHECKING:
    from numformer.cli._shared import Commands

_TITLES = {
    "cross": "Cross-attention: where each written token (row) looked in the source",
    "encoder": "Encoder self-attention: where each source token (row) looked",
    "decoder": "Decoder self-attention: where each written token (row) looked back",
}


def add_parser(commands: Commands) -> None:
    summary = "translate a sentence and draw its attention maps, by layer and head"
    parser = commands.add_parser("attention", help=summary, description=summary)
    parser.add_argument("text", type=utf8_argument, metavar="TEXT", help="a sentence in quotes")
    parser.add_argument("--out", required=True, metavar="PICTURE", help="a .png, .svg or .pdf")
    parser.add_argument("--kind", choices=_TITLES, default="cross", help="(default: cross)")
    add_model_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    maps = load(args.model).attention(args.text, args.beam_size)
    figure = plots.attention_grid(
        maps.weights[args.kind], *maps.labels(args.kind), title=_TITLES[args.kind]
    )
    plots.save(figure, args.out)
    print(maps.translation)
    note(f"Saved {args.out}")
    return 0
