"""`numformer train`"""

import argparse
from itertools import pairwise
from pathlib import Path

from numformer.cli.assistant_tasks import Chat, Prefer, Reward, check_reward_flag
from numformer.cli.train_tasks import (
    Classify,
    Generate,
    TaskCommand,
    Translate,
    TuneT5,
    request_for,
)
from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.tasks import runs
from numformer.tasks.loading import PREFIX_IS_FOR_T5
from numformer.tasks.text_task import CURES
from numformer.text.reading.tables import is_named_a_table
from numformer.training.folder import RunFolder
from numformer.training.loop import DIVERGENCE, saved_if_a_reward_fails, train
from numformer.training.run import Run, refuse_changes
from numformer.weights import model_file, opening
from numformer.weights.base_copies import hand_over, keep_base

TASKS: dict[str, type[TaskCommand]] = {
    "translate": Translate,
    "generate": Generate,
    "classify": Classify,
    "chat": Chat,
    "prefer": Prefer,
    "reward": Reward,
}


def run(args: argparse.Namespace) -> int:
    folder = RunFolder(args.out)
    if args.resume and not folder.path.exists():
        raise InputError(f"there is no run to resume in {folder.path}; leave out --resume")
    if args.base and args.out.resolve() in (base := Path(args.base).resolve(), base.parent):
        raise InputError("--out would replace the model that --from names; choose another --out")
    with folder.locked():
        return _train(args, folder)


def _train(args: argparse.Namespace, out: RunFolder) -> int:
    folders = [out]  # each old run, even a stopped one, stays until the new one is finished
    while (folders[-1] if args.overwrite else folders[-1].successor()).latest.exists():
        folders.append(folders[-1].successor())
    folder = folders[-1]
    resuming = args.resume and folder.latest.exists()
    if not (resuming or args.overwrite):
        out.check_unused()
    kind, was = model_file.read_run(folder.latest) if resuming else (None, None)
    old_split = (was or {}).get("old_split", resuming)
    task = _task_for(args, folder, kind, (was or {}).get("data", {}))(args, old_split)
    request = request_for(task.data, args)
    training = runs.resume(request, folder) if resuming else runs.start(request)
    if out.latest.exists():
        hand_over(out.path)
    if not resuming:
        keep_base(training.contents, out.path)
        folder.best.unlink(missing_ok=True)
        folder.path.mkdir(exist_ok=True)
    with saved_if_a_reward_fails(training, folder):
        task.describe(training)
    plan, steps = training.plan, training.steps_per_epoch
    threads = f", {plan.shards} thread(s)" if isinstance(task, Translate) else ""
    note(f"Plan: {plan.budget}, {steps:,} steps an epoch{threads}")
    if args.resume:
        note(f"Resuming at step {len(training.history):,}.")
    if signal := train(training, folder):
        note(f"Stopped and saved at step {len(training.history):,}. Add --resume to continue.")
        if folder is not out:
            note(f"Leave out --overwrite then. Meanwhile {out.path} still holds the old run.")
        return 128 + signal
    if training.has_diverged():
        losses = training.history.column("train_loss")
        course = f"began at {losses[0]:.3f}, was lowest at {losses.min():.3f}"
        raise InputError(
            f"training diverged: the loss {course}, and is {losses[-1]:,.3f}.\n{DIVERGENCE}"
        )
    for new, old in pairwise(folders[::-1]):
        old.replace_with(new)
    has_worsened = _summarise(training, out)
    contents = opening.read_ours(out.path) if has_worsened else training.contents
    task.show_result(contents, training)
    print(f"Loss curve: {out.picture}")
    print(f"Try it: numformer {task.command.format(out.path)}")
    return 0


def _task_for(
    args: argparse.Namespace, folder: RunFolder, kind: str | None, began: dict[str, str]
) -> type[TaskCommand]:
    """If a run is resumed, `kind` is that of its model, and `began` says what it began with."""
    name = _task_name(args, folder, kind, began.get("--task"))
    check_reward_flag(name, args)
    if "--reward" in began:  # before its data is read in another way
        refuse_changes(folder, began, {"--reward": "given" if args.reward else "not given"})
    if name == "translate" and (kind == "T5" if kind else args.base):
        return TuneT5
    if args.prefix is not None:
        raise InputError(PREFIX_IS_FOR_T5)
    return TASKS[name]


def _task_name(
    args: argparse.Namespace, folder: RunFolder, kind: str | None, was: str | None
) -> str:
    """As given; or else what fits the run that is resumed, or the model that it starts from."""
    by_kind = {"translator": "translate", "T5": "translate", "language model": "generate"}
    if kind:
        was = was or by_kind.get(kind, "classify")
        refuse_changes(folder, {"--task": was}, {"--task": args.task})
        return was
    if args.task or not args.base:
        return str(args.task or "translate")
    if (kind := opening.kind_at(args.base)) == "translator":
        raise InputError(f"--from cannot tune {args.base}, a translator; {CURES[kind]}")
    name = by_kind.get(kind, "classify")
    if name == "generate" and is_named_a_table(Path(args.file)):
        raise InputError(
            f"{args.file} is a table, and {args.base} is a language model. Which task is meant? "
            "Add --task chat to learn its answers, --task prefer for chosen and rejected ones, or "
            "--task reward. Add --task generate to learn the file as it stands, with its brackets "
            "and separators. For --task classify, start from a BERT"
        )
    note(f"Task: {name}, which is what {args.base} is for")
    return name


def _summarise(training: Run, folder: RunFolder) -> bool:
    """Returns whether earlier weights were better."""
    history = training.history
    epochs, minutes = len(history) / training.steps_per_epoch, history.seconds / 60
    print(f"Trained for {len(history):,} steps ({epochs:.1f} epochs, {minutes:.1f} minutes).")
    for line in training.experts.lines():
        print(line)
    if losses := history.validations():
        best_step, last = min(losses, key=losses.__getitem__), losses[max(losses)]
        name, sign, best = (
            ("reward", -1, "highest") if training.shows_reward else ("loss", 1, "lowest")
        )
        print(f"Validation {name}: {sign * last:.3f}")
        train_losses = history.column("train_loss")
        still_falling = train_losses[-20:].mean() < train_losses[:best_step][-20:].mean()
        if opening.has_worsened(list(losses.values())):
            cause = "the model is memorising" if still_falling else "training has diverged since"
            print(
                f"It was {best}, {sign * losses[best_step]:.3f}, at step {best_step:,}, so "
                f"{cause}. --model {folder.path} opens the weights of that step, "
                f"{folder.best.name}."
            )
            return True
    return False
