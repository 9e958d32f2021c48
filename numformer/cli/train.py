"""`numformer train`"""

import argparse
from pathlib import Path

from numformer.cli.train_tasks import TASKS, Translate, request_for
from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.tasks import runs
from numformer.training.folder import RunFolder
from numformer.training.loop import DIVERGENCE, train
from numformer.training.run import Run, refuse_changes
from numformer.weights import model_file, opening


def run(args: argparse.Namespace) -> int:
    folder = RunFolder(args.out)
    if args.resume and not folder.path.exists():
        raise InputError(f"there is no run to resume in {folder.path}; leave out --resume")
    if args.base and args.out.resolve() in (base := Path(args.base).resolve(), base.parent):
        raise InputError("--out would replace the model that --from names; choose another --out")
    with folder.locked():
        return _train(args, folder)


def _train(args: argparse.Namespace, folder: RunFolder) -> int:
    resuming = args.resume and folder.model.exists()
    if not (resuming or args.overwrite):
        folder.check_unused()
    task = TASKS[_task_name(args, folder, resuming)](args)
    request = request_for(task.data, args)
    training = runs.resume(request, folder) if resuming else runs.start(request)
    if args.overwrite:
        folder.clear()  # only now that the new run is known to be able to start
    task.describe(training)
    plan, steps = training.plan, training.steps_per_epoch
    threads = f", {plan.shards} thread(s)" if isinstance(task, Translate) else ""
    note(f"Plan: {plan.budget}, {steps:,} steps an epoch{threads}")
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
    task.show_result(training)
    print(f"Loss curve: {folder.picture}")
    print(f"Try it: numformer {task.command.format(folder.path)}")
    return 0


def _task_name(args: argparse.Namespace, folder: RunFolder, resuming: bool) -> str:
    """As given; or else what fits the run that is resumed, or the model that it starts from."""
    by_kind = {"translator": "translate", "language model": "generate"}
    if resuming:
        was = by_kind.get(model_file.read_run(folder.model)[0], "classify")
        refuse_changes(folder, {"--task": was}, {"--task": args.task})
        return was
    if args.task or not args.base:
        return str(args.task or "translate")
    name = by_kind.get(opening.kind_at(args.base), "classify")
    if name != "translate":  # which cannot start from a model, and says so
        note(f"Task: {name}, which is what {args.base} is for")
    return name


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
