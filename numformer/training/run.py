"""A run: a model, its batches and its progress. It can be saved, and taken up again."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Protocol

import numpy as np

from numformer.core import Array
from numformer.support.errors import InputError
from numformer.support.threads import core_count
from numformer.training.budget import Budget
from numformer.training.expert_use import ExpertUse
from numformer.training.folder import RunFolder
from numformer.training.history import History
from numformer.training.recipe import Recipe
from numformer.training.trainer import Trainer
from numformer.weights import model_file
from numformer.weights.archive import blaming


class Examples(Protocol):
    """All that a run needs to know of a task's data."""

    ignore_id: int  # of the targets that do not count

    def __len__(self) -> int: ...

    def plan(self, batch_tokens: int, rng: np.random.Generator) -> list[Array]:
        """One epoch: the indices of each batch. The number of batches never varies."""

    def batch(self, indices: Array) -> Sequence[Array]:
        """The model's inputs, and then the targets."""

    def masks(self, indices: Array) -> dict[str, Array]:
        """What else the model must be given for that batch, by keyword."""


@dataclass
class Plan:
    """All that decides a run's weights. It is saved with them, so a resumed run is the same run."""

    preset: str
    recipe: Recipe
    budget: Budget
    seed: int
    shards: int
    data: dict[str, str]  # hashes, and what the run started from
    old_split: bool = False  # it was begun before format 4, and holds out what it did then

    def choices(self) -> dict[str, Any]:
        """What must stay the same when a run is resumed, apart from the budget."""
        return {"--preset": self.preset, "--seed": self.seed} | self.data | self.recipe.settings()


class Run:
    """Nothing random is carried between steps: the seed and the step's number decide it all."""

    shows_reward = False  # its losses are minus a reward, and are shown as that reward

    def __init__(
        self, plan: Plan, contents: model_file.Saved, data: Examples, valid: Examples
    ) -> None:
        self.plan, self.model, self.tokenizer = plan, contents.model, contents.tokenizer
        self.recipe = plan.recipe
        self.contents = replace(contents, run=None, run_arrays={}, threads=0)  # of a model file
        self.data, self.valid = data, valid
        self.history, self.threads = History(), core_count()
        self.experts = ExpertUse(self.model)
        self.optimizer = plan.recipe.optimizer_for(self.model)
        self.trainer = self.new_trainer(
            clip_norm=plan.recipe.clip_norm,
            shards=plan.shards,
            seed=plan.seed,
            recompute=plan.recipe.recompute,
        )
        self._epoch, self._batches = 0, self._batches_of(0)
        self.steps_per_epoch = len(self._batches)

    def new_trainer(self, **options: Any) -> Trainer:
        smoothing, ignore_id = self.recipe.label_smoothing, self.data.ignore_id
        return Trainer(self.model, self.optimizer, smoothing, ignore_id=ignore_id, **options)

    def own_arrays(self) -> dict[str, Array]:
        """What else resuming needs. `restore` fills these same arrays."""
        return {}

    def learn(self) -> tuple[float, int]:
        """One step, on the next batch. Returns its loss, and how many tokens it learned from."""
        batch, masks = self.next_batch()
        has_one_target_a_text = batch[-1].ndim == 1
        tokens = batch[0].size if has_one_target_a_text else self.count_targets(batch)
        return self.trainer.step(*batch, **masks), tokens

    def save(self, folder: RunFolder) -> None:
        plan = asdict(self.plan) | {"recipe": self.recipe.settings()}
        arrays = {"history": self.history.table(), **self.optimizer.state_dict(copied=False)}
        arrays |= self.own_arrays()
        saved = replace(self.contents, run=plan, run_arrays=arrays, threads=self.threads)
        folder.write_model(folder.model, saved)
        folder.write_history(self.history)

    def restore(self, folder: RunFolder, saved: model_file.Saved, budget: Budget | None) -> None:
        """Carry on from what `save` wrote. Only a spent budget may be raised."""
        with blaming(folder.model):
            self.history = History(saved.run_arrays.pop("history"))
            for name, array in self.own_arrays().items():
                array[...] = saved.run_arrays.pop(name).reshape(array.shape)
            self.optimizer.load_state_dict(saved.run_arrays)
        self.trainer.steps = len(self.history)
        before, now = self.plan.budget, budget or self.plan.budget
        if not (self.progress() >= 1 and now.unit == before.unit and now.amount > before.amount):
            refuse_changes(folder, {"the budget": before}, {"the budget": now})
        self.plan.budget = now
        if saved.threads not in (0, self.threads):
            warnings.warn(
                f"this run had {saved.threads} thread(s), and now has {self.threads}. They round "
                "differently, so its weights will differ from those of an unbroken run, or of one "
                f"resumed with --threads {saved.threads}",
                stacklevel=2,
            )

    def progress(self) -> float:
        steps, seconds = len(self.history), self.history.seconds
        return self.plan.budget.progress(steps, self.steps_per_epoch, seconds)

    def learning_rate(self) -> float:
        """For the next step."""
        step = len(self.history) + 1
        return self.recipe.rate_at(step, self.progress(), self.model.config.d_model)

    def next_batch(self) -> tuple[Sequence[Array], dict[str, Array]]:
        epoch, index = divmod(len(self.history), self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._batches = epoch, self._batches_of(epoch)
        return self.data.batch(self._batches[index]), self.data.masks(self._batches[index])

    def has_diverged(self) -> bool:
        """Is the loss well above where it began, or far above the lowest that it reached?"""
        losses = self.history.column("train_loss")
        means = np.convolve(losses, np.ones(20) / 20, "valid") if len(losses) > 20 else losses
        return bool(means[-1] > min(1.5 * losses[0], 2 * means.min() + 1))

    def count_targets(self, batch: Sequence[Array]) -> int:
        return int(np.count_nonzero(batch[-1] != self.trainer.criterion.ignore_id))

    def validation_loss(self) -> float:
        """The loss on the validation data with dropout off. It has smoothing, and no balancing."""
        losses, counts = [], []
        for rows in self.valid.plan(self.recipe.batch_tokens, np.random.default_rng(0)):
            batch = self.valid.batch(rows)
            loss = self.trainer.loss(*batch, **self.valid.masks(rows))
            losses.append(loss - self.trainer.extra_loss)
            counts.append(self.count_targets(batch))
        return float(np.average(losses, weights=counts))

    def _batches_of(self, epoch: int) -> list[Array]:
        seeds = np.random.SeedSequence(self.plan.seed, spawn_key=(epoch,))
        return self.data.plan(self.recipe.batch_tokens, np.random.default_rng(seeds))


def saved_plan(folder: RunFolder, run: dict[str, Any] | None, recipe: type[Recipe]) -> Plan:
    if run is None:
        raise InputError(f"{folder.model} holds a model only, with no run to resume")
    with blaming(folder.model):
        plan = replace(Plan(**run), old_split=run.get("old_split", True))
        return replace(plan, recipe=recipe.of(run["recipe"]), budget=Budget(**run["budget"]))


def refuse_changes(folder: RunFolder, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Name each choice that is not what the run in `folder` began with. None means the same."""
    before = dict.fromkeys(now, "not given") | dict(before)
    changed = [name for name, value in now.items() if value not in (None, before[name])]
    if changed:
        changes = "; ".join(
            f"{name} was {before[name]}, and is now {now[name]}" for name in changed
        )
        raise InputError(
            f"cannot resume {folder.path}: {changes}. "
            "Repeat the first command with --resume, or choose another --out."
        )
