"""`numformer demo`"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from numformer import plots
from numformer.cli._shared import number
from numformer.errors import InputError
from numformer.training import demo
from numformer.training.folder import RunFolder
from numformer.training.run import Run
from numformer.translator import Translator

if TYPE_CHECKING:
    from numformer.cli._shared import Commands


def add_parser(commands: Commands) -> None:
    summary = "check gradients, train a small translator and try it, in about a minute"
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument(
        "--out", type=Path, default="numformer-demo", metavar="DIR", help="(default: %(default)s)"
    )
    parser.add_argument(
        "--seed", type=number(int, zero=True), default=0, metavar="N", help="(default: 0)"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from numformer.training.loop import train

    folder = RunFolder(args.out)
    picture = folder.path / "attention.png"
    if not demo.may_write_to(folder):
        raise InputError(f"{folder.path} holds a run that is not a demo; choose another --out")
    folder.check_writable()

    print("1. Checking a small model's hand-written gradients against finite differences")
    report = demo.check_small_model(args.seed)
    if not report.passed:
        print(report)
        return 1
    print("   They agree, for every parameter.\n")

    request, unseen = demo.demo_data(args.seed)
    training = Run.start(request)
    print(
        f"2. Training {training.model.config.num_parameters:,} parameters from scratch on "
        f"{len(request.pairs):,} generated English-German pairs",
        flush=True,
    )
    if signal := train(training, folder):
        return 128 + signal

    print("\n3. Translating sentences that it never saw")
    translations, right = demo.translate_unseen(training, unseen)
    for (source, target), translation in zip(unseen[:5], translations, strict=False):
        verdict = "" if translation == target else f"   (wrong; should be: {target})"
        print(f"   {source}\n   -> {translation}{verdict}")
    print(f"\n   Exactly right: {right} of {len(unseen)} ({right / len(unseen):.1%})\n")

    maps = Translator(training.model, training.tokenizer).attention(demo.SHOWCASE)
    title = "Cross-attention: where each German word (row) looked in the English sentence"
    plots.save(
        plots.attention_grid(maps.weights["cross"], *maps.labels("cross"), title=title), picture
    )
    print(f"Loss curve:    {folder.picture}\nAttention map: {picture}")
    print(f'Try it:        numformer translate --model {folder.path} "The cat can help a fox."')
    return 0
