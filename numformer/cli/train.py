"""`numformer train`"""

import argparse

from numformer.cli._shared import names_multi30k, read_and_describe
from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.tasks.translation.presets import is_puzzle
from numformer.tasks.translation.runs import Request, resume, start
from numformer.text import multi30k
from numformer.training.budget import Budget
from numformer.training.folder import RunFolder
from numformer.training.loop import DIVERGENCE, train
from numformer.training.run import Run


def run(args: argparse.Namespace) -> int:
    folder = RunFolder(args.out)
    if args.resume and not folder.path.exists():
        raise InputError(f"there is no run to resume in {folder.path}; leave out --resume")
    with folder.locked():
        return _train(args, folder)


def _train(args: argparse.Namespace, folder: RunFolder) -> int:
    resuming = args.resume and folder.model.exists()
    if not (resuming or args.overwrite):
        folder.check_unused()
    request = _request(args)
    training = resume(request, folder) if resuming else start(request)
    if args.overwrite:
        folder.clear()  # only now that the new run is known to be able to start
    _describe(training, request)
    if args.resume:
        note(f"Resuming at step {len(training.history):,}.")
    if signal := train(training, folder):
        note(f"Stopped and saved at step {len(training.history):,}. Add --resume to continue.")
        return 128 + signal
    if training.has_diverged():
        losses = training.history.column("train_loss")
        course = f"began at {losses[0]:.3f}, was lowest at {losses.min():.3f}"
        raise InputError(
            f"training diverged: the loss {course}, and is {losses[-1]:,.3f}.\n{DIVERGENCE}"
        )
    _summarise(training, folder)
    return 0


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


def _describe(training: Run, request: Request) -> None:
    plan, config, valid = training.plan, training.model.config, len(training.valid)
    if request.valid_pairs is None and valid:
        note(f"Validation: {valid:,} pairs held out, by source sentence")
    elif request.valid_pairs is None:
        note("Validation: none, as there are too few pairs to hold any out")
    if too_long := len(request.pairs) + len(request.valid_pairs or ()) - len(training.data) - valid:
        note(f"Also skipped: {too_long:,} longer than max_length={config.max_length} tokens")
    note(
        f"Model: preset {plan.preset}, {config.num_parameters:,} parameters, "
        f"{len(training.tokenizer):,} tokens in the vocabulary"
    )
    if is_puzzle(request.pairs):
        cure = "is learned far better with --preset puzzle, or at least --set merges=0"
        how = cure if training.tokenizer.merges else "is read character by character"
        note(f"These pairs look like a puzzle rather than a language, which {how}.")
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
        train_losses = history.column("train_loss")
        still_falling = train_losses[-20:].mean() < train_losses[:best_step][-20:].mean()
        if last > 1.05 * losses[best_step]:
            cause = "the model is memorising" if still_falling else "training has diverged since"
            print(
                f"It was lowest, {losses[best_step]:.3f}, at step {best_step:,}, so {cause}. "
                f"The weights of that step are in {folder.best}."
            )
    print(f"Loss curve: {folder.picture}")
    print(f'Try it: numformer translate --model {folder.path} "A sentence."')
