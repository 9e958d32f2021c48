"""The training loop: steps until the budget is spent, with validation and checkpoints."""

import errno
import math
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager

from numformer.support.errors import InputError, RewardError
from numformer.training.folder import RunFolder
from numformer.training.progress import Progress
from numformer.training.run import Run
from numformer.training.signals import deferred_signals

CHECKPOINT_SECONDS = 60
VALIDATION_STEPS = 1000  # and at the end of every epoch
LONGEST_STEP_SECONDS = 120  # a longer gap means that the laptop slept, and is not counted
DIVERGENCE = (
    "The usual cause is too high a learning rate: start again with a lower --set learning_rate=N "
    "or a higher --set warmup_steps=N."
)


def train(run: Run, folder: RunFolder) -> int | None:
    """Train and save. Returns the number of the signal that stopped the run early, if one did."""
    saved_step = len(run.history)
    try:
        with (
            deferred_signals() as signals,
            closing(Progress(run.progress(), run.shows_reward)) as progress,
            warnings.catch_warnings(),
            saved_if_a_reward_fails(run, folder),
        ):
            # NumPy would warn of overflow in each layer that it passes; one message is enough.
            warnings.filterwarnings("ignore", "(overflow|invalid value|divide by zero) enc")
            began = time.monotonic()
            run.save(folder)
            last_save = last_step = time.monotonic()
            # A large model's checkpoint takes seconds, and should not take over the run.
            interval = CHECKPOINT_SECONDS * max(1, (last_save - began) / 3)
            while run.progress() < 1 and not signals:
                last_step = _step(run, progress, since=last_step)
                step = len(run.history)
                if run.progress() >= 1 or 0 in (
                    step % run.steps_per_epoch,
                    step % VALIDATION_STEPS,
                ):
                    epoch = math.ceil(step / run.steps_per_epoch)
                    progress.line(step, epoch, _validate(run, folder), run.experts.brief())
                if time.monotonic() - last_save > interval:
                    run.save(folder)
                    saved_step, last_save = step, time.monotonic()
            run.save(folder)
            return signals[0] if run.progress() < 1 else None
    except FloatingPointError as error:
        raise InputError(
            f"training diverged into NaN or infinity after step {len(run.history)}: {error}. "
            f"{folder.model} keeps the last good checkpoint, from step {saved_step}.\n{DIVERGENCE}"
        ) from None
    except OSError as error:
        cure = "make room on the disk" if error.errno == errno.ENOSPC else "mend that"
        again = " with --resume (and no --overwrite)" if folder.latest.exists() else ""
        raise InputError(
            f"could not save to {folder.path}: {error.strerror or error}. Any earlier checkpoint "
            f"is whole: {cure}, then repeat the command{again}."
        ) from None


@contextmanager
def saved_if_a_reward_fails(run: Run, folder: RunFolder) -> Iterator[None]:
    """A reward is asked for before a step's update, so the run is whole."""
    try:
        yield
    except RewardError as error:
        run.save(folder)
        raise InputError(
            f"{error}\nThe run is saved at step {len(run.history):,}. Mend the function, then "
            "repeat the command with --resume (and no --overwrite)."
        ) from None


def _step(run: Run, progress: Progress, since: float) -> float:
    """Learn from the next batch, record it, and return the time at which that was done."""
    run.optimizer.lr = run.learning_rate()
    loss, tokens = run.learn()
    if not run.shows_reward:
        loss -= run.trainer.extra_loss  # so that it compares with a run that has no experts
    run.experts.add_step()
    now = time.monotonic()
    seconds = run.history.seconds + min(now - since, LONGEST_STEP_SECONDS)
    epoch = len(run.history) // run.steps_per_epoch + 1
    run.history.add_step(epoch, seconds, run.optimizer.lr, loss)
    progress.step(run.progress(), loss, tokens)
    return now


def _validate(run: Run, folder: RunFolder) -> float | None:
    if not len(run.valid):
        return None
    loss = run.validation_loss()
    if not math.isfinite(loss):
        raise FloatingPointError(f"the validation loss is {loss}")
    if loss < min(run.history.validations().values(), default=math.inf):
        folder.write_model(folder.best, run.contents)
    run.history.add_validation(loss)
    return loss
