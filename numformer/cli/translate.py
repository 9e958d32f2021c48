"""`numformer translate`"""

import argparse

from numformer.cli._shared import answer_lines
from numformer.tasks.loading import load_for_command
from numformer.tasks.translation.translator import Translator


def run(args: argparse.Namespace) -> int:
    translator = load_for_command(args.model, Translator)
    answer_lines(args, "Translating", lambda lines: translator.translate(lines, args.beam_size))
    return 0
