"""`numformer classify`"""

import argparse

from numformer.cli.lines import answer_lines
from numformer.tasks.loading import load_for_command


def run(args: argparse.Namespace) -> int:
    classifier = load_for_command(args.model, "classifier")

    def answer(lines: list[str]) -> list[list[str]]:
        found = classifier.classify(filter(str.strip, lines))
        shown = ([" ".join(label.split()), f"{probability:.4f}"] for label, probability in found)
        return [next(shown) if line.strip() else [] for line in lines]

    answer_lines(args, "text", answer)
    return 0
