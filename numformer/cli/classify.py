"""`numformer classify`"""

import argparse

from numformer.cli._shared import answer_lines
from numformer.tasks.loading import load_for_command


def run(args: argparse.Namespace) -> int:
    classifier = load_for_command(args.model, "classifier")

    def answer(lines: list[str]) -> list[str]:
        found = classifier.classify(filter(str.strip, lines))
        shown = (f"{' '.join(label.split())}\t{probability:.4f}" for label, probability in found)
        return [next(shown) if line.strip() else "" for line in lines]

    answer_lines(args, "Classifying", answer)
    return 0
