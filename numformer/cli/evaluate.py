"""`numformer evaluate`"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from numformer.cli._shared import (
    add_corpus_arguments,
    add_model_arguments,
    names_multi30k,
    read_and_describe,
)
from numformer.text import multi30k
from numformer.text.scoring import score
from numformer.translator import load

if TYPE_CHECKING:
    from numformer.cli._shared import Commands


def add_parser(commands: Commands) -> None:
    summary = "score a model's translations with sacreBLEU's BLEU and chrF"
    parser = commands.add_parser("evaluate", help=summary, description=summary)
    add_corpus_arguments(parser)
    add_model_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    translator = load(args.model)
    files = [args.file, args.target_file]
    if names_multi30k(args):
        files = multi30k.files(multi30k.TEST_SPLIT)
    sources, references = zip(*read_and_describe("Test", files, args), strict=True)
    for name, value, signature in score(translator.translate(sources, args.beam_size), references):
        print(f"{name} {value:.2f}  {signature}")
    return 0
