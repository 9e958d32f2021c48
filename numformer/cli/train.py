"""`numformer train`"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from numformer.cli._shared import (
    add_corpus_arguments,
    names_multi30k,
    note,
    number,
    read_and_describe,
)
from numformer.errors import InputError
from numformer.text import multi30k
from numformer.training.budget import Budget
from numformer.training.folder import RunFolder
from numformer.training.presets import DEFAULT_PRESET, PRESETS
from numformer.training.run import Request, Run

if TYPE_CHECKING:
    from numformer.cli._shared import Commands


def add_parser(commands: Commands) -> None:
    summary = "train a translator on sentence pairs"
    parser = commands.add_parser("train", help=summary, description=summary)
    add_corpus_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the run folder")
    parser.add_argument(
        "--valid",
        nargs="+",
        metavar="FILE",
        help="validation pairs, in one file or two (default: hold out 5%%, at most 1,000 sources)",
    )
    parser.add_argument("--preset", choices=PRESETS, help=f"(default: {DEFAULT_PRESET})")
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change one setting of the preset, such as dropout=0.2; may be repeated",
    )
    budget = parser.add_mutually_exclusive_group()
    for unit, kind in [("epochs", int), ("steps", int), ("minutes", float)]:
        budget.add_argument(f"--{unit}", type=number(kind), metavar="N", help=f"train for N {unit}")
    parser.add_argument("--seed", type=number(int, zero=True), metavar="N", help="(default: 0)")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--resume", action="store_true", help="continue the run in --out")
    earlier.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from numformer.training.loop import train

    folder = RunFolder(args.out)
    if args.resume and not folder.path.exists():
        raise InputError(f"there is no run to resume in {folder.path}; leave out --resume")
    resuming = args.resume and folder.model.exists()
    if not (resuming or args.overwrite):
        folder.check_unused()
    folder.check_writable()

    request = _request(args)
    training = Run.resume(request, folder) if resuming else Run.start(request)
    if args.overwrite:
        folder.clear()  # only now that the new run is known to be able to start
    _describe(training, held_out=request.valid_pairs is None)
    if args.resume:
        note(f"Resuming at step {len(training.history):,}.")
    if signal := train(training, folder):
        note(f"Stopped and saved at step {len(training.history):,}. Add --resume to continue.")
        return 128 + signal
    _summarise(training, folder)
    return 0


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"needs NAME=VALUE, not {text!r}")
    return name, value


def _request(args: argparse.Namespace) -> Request:
    files, valid_files = [args.file, args.target_file], args.valid
    if names_multi30k(args):
        note(f"Data: {multi30k.CREDIT}")
        files, valid_files = multi30k.files("train"), valid_files or multi30k.files("val")
    amounts = {"epochs": args.epochs, "steps": args.steps, "minutes": args.minutes}
    return Request(
        pairs=read_and_describe("Training", files, args),
        valid_pairs=read_and_describe("Validation", valid_files, args) if valid_files else None,
        preset=args.preset,
        budget=next((Budget(unit, amount) for unit, amount in amounts.items() if amount), None),
        seed=args.seed,
        settings=dict(args.set),
    )


def _describe(training: Run, held_out: bool) -> None:
    plan, config, valid = training.plan, training.model.config, training.valid_corpus
    if held_out and valid.pairs:
        note(f"Validation: {len(valid.pairs):,} pairs held out, by source sentence")
    elif held_out:
        note("Validation: none, as there are too few pairs to hold any out")
    if too_long := training.corpus.too_long + valid.too_long:
        note(f"Also skipped: {too_long:,} longer than max_length={config.max_length} tokens")
    note(
        f"Model: preset {plan.preset}, {config.num_parameters:,} parameters, "
        f"{len(training.tokenizer):,} tokens in the vocabulary"
    )
    note(
        f"Plan: {plan.budget}, {training.steps_per_epoch:,} steps an epoch, {plan.shards} thread(s)"
    )


def _summarise(training: Run, folder: RunFolder) -> None:
    history = training.history
    epochs, minutes = len(history) / training.steps_per_epoch, history.seconds / 60
    print(f"Trained for {len(history):,} steps ({epochs:.1f} epochs, {minutes:.1f} minutes).")
    if losses := history.validations():
        best_step, last = min(losses, key=losses.__getitem__), losses[max(losses)]
        print(f"Validation loss: {last:.3f}")
        if last > 1.05 * losses[best_step]:
            print(
                f"It was lowest, {losses[best_step]:.3f}, at step {best_step:,}, so the model is "
                f"memorising. The weights of that step are in {folder.best}."
            )
    print(f"Loss curve: {folder.picture}")
    print(f'Try it: numformer translate --model {folder.path} "A sentence."')
