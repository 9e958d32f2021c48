"""`numformer evaluate`"""

import argparse

from numformer.cli._shared import names_multi30k, read_and_describe, share_right
from numformer.tasks.loading import load_translator
from numformer.text import multi30k
from numformer.text.scoring import is_too_short_for_bleu, score


def run(args: argparse.Namespace) -> int:
    translator = load_translator(args.model)
    files = [args.file, args.target_file]
    if names_multi30k(args):
        files = multi30k.files(multi30k.TEST_SPLIT)
    pairs = read_and_describe("Test", files, args)
    sources, references = zip(*pairs, strict=True)
    translations = translator.translate(sources, args.beam_size)
    for name, value, signature in score(translations, references):
        print(f"{name} {value:.2f}  {signature}")
    print(f"Exactly right: {share_right(pairs, translations)}")
    if is_too_short_for_bleu(references):
        print("BLEU says little here: it counts runs of four words, and most answers are shorter.")
    return 0
