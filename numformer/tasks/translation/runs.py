"""From sentence pairs and a user's choices to a run: a new one, or one that was saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numformer.model import Transformer
from numformer.support.errors import InputError
from numformer.tasks.translation.batches import Corpus
from numformer.tasks.translation.presets import DEFAULT_PRESET, Preset, is_puzzle, recipe_for
from numformer.text import Tokenizer
from numformer.training.batching import Pairs, hold_out, short_hash
from numformer.training.budget import Budget
from numformer.training.folder import RunFolder
from numformer.training.run import Plan, Run, refuse_changes, saved_plan
from numformer.training.shards import useful_shards
from numformer.weights import model_file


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


def start(request: Request) -> Run:
    preset = request.preset or ("puzzle" if is_puzzle(request.pairs) else DEFAULT_PRESET)
    seed = request.seed or 0
    recipe = recipe_for(preset, len(request.pairs)).changed(**request.settings)
    texts = (text for pair in request.split(seed)[0] for text in pair)
    tokenizer = Tokenizer.learn(texts, recipe.merges)
    model = recipe.untrained_model(len(tokenizer), seed)
    budget = request.budget or Budget("epochs", recipe.default_epochs)
    shards = useful_shards(recipe.batch_tokens, model.config.d_model)
    plan = Plan(preset, recipe, budget, seed, shards, request.fingerprints())
    return _run(plan, request, model, tokenizer)


def resume(request: Request, folder: RunFolder) -> Run:
    saved = model_file.read(folder.model, with_run=True)
    plan = saved_plan(folder, saved.run, Preset)
    settings = plan.recipe.changed(**request.settings).settings()
    asked = {"--preset": request.preset, "--seed": request.seed} | request.fingerprints()
    refuse_changes(folder, plan.choices(), asked | settings)
    run = _run(plan, request, saved.model, saved.tokenizer)
    run.restore(folder, saved, request.budget)
    return run


def _run(plan: Plan, request: Request, model: Transformer, tokenizer: Tokenizer) -> Run:
    max_length = model.config.max_length
    data, valid = (Corpus(pairs, tokenizer, max_length) for pairs in request.split(plan.seed))
    if not data:
        raise InputError(
            f"no pair is shorter than max_length={max_length} tokens; "
            "put one sentence on each line, or raise it with --set max_length=N"
        )
    contents = model_file.Saved(model, tokenizer, longest_target=data.longest_target)
    return Run(plan, contents, data, valid)


def _fingerprint(pairs: Pairs) -> str:
    return f"{len(pairs):,} pairs with hash {short_hash(pairs)}"
