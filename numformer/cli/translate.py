"""`numformer translate`"""

import argparse
import sys

from numformer.tasks.loading import load_translator
from numformer.text.reading.streaming import arriving_lines


def run(args: argparse.Namespace) -> int:
    translator = load_translator(args.model)
    for sentences in [args.text] if args.text else arriving_lines(sys.stdin.buffer):
        print(*translator.translate(sentences, args.beam_size), sep="\n", flush=True)
    return 0
