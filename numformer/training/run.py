"""A run: a model, its data and its progress. It can be started, saved and taken up again."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from numformer import checkpoint
from numformer.core import Array, named_layers
from numformer.errors import InputError
from numformer.layers import Linear
from numformer.model import Transformer
from numformer.optim import SGD, Adam, Muon, Optimizer, linear_schedule, paper_schedule
from numformer.special_tokens import PAD_ID
from numformer.text import Tokenizer
from numformer.training.batches import Corpus, Pairs, hold_out
from numformer.training.budget import Budget
from numformer.training.folder import RunFolder
from numformer.training.history import History
from numformer.training.presets import DEFAULT_PRESET, Recipe, recipe_for
from numformer.training.trainer import Trainer, useful_shards


@dataclass(frozen=True)
class Request:
    """What the user asked for. None means the default or, when resuming, the same as before."""

    pairs: Pairs
    valid_pairs: Pairs | None = None
    preset: str | None = None
    budget: Budget | None = None
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    def split(self, seed: int) -> tuple[Pairs, Pairs]:
        if self.valid_pairs is None:
            return hold_out(self.pairs, seed)
        return self.pairs, self.valid_pairs

    def fingerprints(self) -> dict[str, str]:
        held_out = self.valid_pairs is None
        return {
            "training data": _fingerprint(self.pairs),
            "validation data": "held out" if held_out else _fingerprint(self.valid_pairs or []),
        }


@dataclass
class Plan:
    """All that decides a run's weights. It is saved with them, so a resumed run is the same run."""

    preset: str
    recipe: Recipe
    budget: Budget
    seed: int
    shards: int
    data: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"recipe": self.recipe.settings()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Plan":
        parts: dict[str, Any] = {
            "recipe": Recipe.of(saved["recipe"]),
            "budget": Budget(**saved["budget"]),
        }
        return cls(**{**saved, **parts})

    def differences(self, request: Request) -> list[str]:
        """Where `request` asks for something else, apart from the budget."""
        before = {"--preset": self.preset, "--seed": self.seed} | self.data | self.recipe.settings()
        now = {"--preset": request.preset, "--seed": request.seed} | request.fingerprints()
        now |= self.recipe.changed(**request.settings).settings()
        return [
            f"{name} was {before[name]}, and is now {value}"
            for name, value in now.items()
            if value is not None and value != before[name]
        ]


class Run:
    """Nothing random is carried between steps: the seed and the step's number decide it all."""

    def __init__(self, plan: Plan, request: Request, model: Transformer, tokenizer: Tokenizer):
        self.plan, self.model, self.tokenizer = plan, model, tokenizer
        self.history = History()
        self.corpus, self.valid_corpus = (
            Corpus(pairs, tokenizer, model.config.max_length) for pairs in request.split(plan.seed)
        )
        if not self.corpus.pairs:
            raise InputError(
                f"no pair is shorter than max_length={model.config.max_length} tokens; "
                "put one sentence on each line, or raise it with --set max_length=N"
            )
        self.optimizer = _optimizer(plan.recipe, model)
        self.trainer = Trainer(
            model,
            self.optimizer,
            plan.recipe.label_smoothing,
            clip_norm=plan.recipe.clip_norm,
            shards=plan.shards,
            seed=plan.seed,
        )
        self._epoch, self._batches = 0, self._batches_of(0)
        self.steps_per_epoch = len(self._batches)

    @classmethod
    def start(cls, request: Request) -> "Run":
        preset, seed = request.preset or DEFAULT_PRESET, request.seed or 0
        recipe = recipe_for(preset, len(request.pairs)).changed(**request.settings)
        texts = (text for pair in request.split(seed)[0] for text in pair)
        tokenizer = Tokenizer.learn(texts, recipe.merges)
        config = recipe.config(len(tokenizer))
        checkpoint.check_size(config)
        budget = request.budget or Budget("epochs", recipe.default_epochs)
        shards = useful_shards(recipe.batch_tokens, config.d_model)
        plan = Plan(preset, recipe, budget, seed, shards, request.fingerprints())
        return cls(plan, request, Transformer(config, rng=seed), tokenizer)

    @classmethod
    def resume(cls, request: Request, folder: RunFolder) -> "Run":
        saved = checkpoint.load(folder.model, with_run=True)
        if saved.run is None:
            raise InputError(f"{folder.model} holds a model only, with no run to resume")
        with checkpoint.blaming(folder.model):
            plan = Plan.from_json(saved.run)
        _refuse(folder, plan.differences(request))
        run = cls(plan, request, saved.model, saved.tokenizer)
        with checkpoint.blaming(folder.model):
            run.history = History(saved.run_arrays.pop("history"))
            run.optimizer.load_state_dict(saved.run_arrays)
        run.trainer.steps = len(run.history)

        before, now = plan.budget, request.budget or plan.budget
        extends = run.progress() >= 1 and now.unit == before.unit and now.amount > before.amount
        if now != before and not extends:
            _refuse(folder, [f"the budget was {before}, and is now {now}"])
        plan.budget = now
        return run

    def save(self, folder: RunFolder) -> None:
        arrays = {"history": self.history.table(), **self.optimizer.state_dict()}
        contents = checkpoint.Checkpoint(self.model, self.tokenizer, self.plan.to_json(), arrays)
        checkpoint.save(folder.model, contents)
        folder.write_history(self.history)

    def progress(self) -> float:
        steps, seconds = len(self.history), self.history.seconds
        return self.plan.budget.progress(steps, self.steps_per_epoch, seconds)

    def learning_rate(self) -> float:
        """For the next step."""
        recipe, step = self.plan.recipe, len(self.history) + 1
        if recipe.schedule == "paper":
            return paper_schedule(step, self.model.config.d_model, recipe.warmup_steps)
        return linear_schedule(step, self.progress(), recipe.learning_rate, recipe.warmup_steps)

    def next_batch(self) -> tuple[Array, Array, Array]:
        epoch, index = divmod(len(self.history), self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._batches = epoch, self._batches_of(epoch)
        return self.corpus.batch(self._batches[index])

    def validation_loss(self) -> float:
        """The training loss, smoothing included, on the validation pairs with dropout off."""
        losses, tokens = [], []
        for rows in self.valid_corpus.plan(self.plan.recipe.batch_tokens, np.random.default_rng(0)):
            batch = self.valid_corpus.batch(rows)
            losses.append(self.trainer.loss(*batch))
            tokens.append(np.count_nonzero(batch[2] != PAD_ID))
        return float(np.average(losses, weights=tokens))

    def _batches_of(self, epoch: int) -> list[Array]:
        seeds = np.random.SeedSequence(self.plan.seed, spawn_key=(epoch,))
        return self.corpus.plan(self.plan.recipe.batch_tokens, np.random.default_rng(seeds))


def _optimizer(recipe: Recipe, model: Transformer) -> Optimizer:
    parameters, rate, decay = model.parameters(), recipe.learning_rate, recipe.weight_decay
    if recipe.optimizer == "muon":
        matrices = [layer.weight for _, layer in named_layers(model) if isinstance(layer, Linear)]
        return Muon(parameters, matrices, rate, weight_decay=decay)
    if recipe.optimizer == "adam":
        return Adam(parameters, rate, weight_decay=decay)
    return SGD(parameters, rate, momentum=0.9, weight_decay=decay)


def _refuse(folder: RunFolder, differences: list[str]) -> None:
    if differences:
        raise InputError(
            f"cannot resume {folder.path}: {'; '.join(differences)}. "
            "Repeat the first command with --resume, or choose another --out."
        )


def _fingerprint(pairs: Pairs) -> str:
    digest = hashlib.sha256()
    for pair in pairs:
        digest.update(json.dumps(pair).encode())
    return f"{len(pairs):,} pairs with hash {digest.hexdigest()[:12]}"
