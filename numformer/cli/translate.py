"""`numformer translate`"""

import argparse

from numformer.cli._shared import answer_lines
from numformer.tasks.loading import load_for_command


def run(args: argparse.Namespace) -> int:
    translator = load_for_command(args.model, "translator")
    answer_lines(args, "Translating", lambda lines: translator.translate(lines, args.beam_size))
    return 0
