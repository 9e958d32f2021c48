"""`numformer evaluate`"""

import argparse

from numformer.cli._shared import (
    names_multi30k,
    read_and_describe,
)
from numformer.tasks.loading import load_translator
from numformer.text import multi30k
from numformer.text.scoring import score


def run(args: argparse.Namespace) -> int:
    translator = load_translator(args.model)
    files = [args.file, args.target_file]
    if names_multi30k(args):
        files = multi30k.files(multi30k.TEST_SPLIT)
    sources, references = zip(*read_and_describe("Test", files, args), strict=True)
    for name, value, signature in score(translator.translate(sources, args.beam_size), references):
        print(f"{name} {value:.2f}  {signature}")
    return 0
