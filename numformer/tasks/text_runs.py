"""A run of a language model or a classifier: from scratch, or from another model's weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from numformer.model import BertConfig
from numformer.model.kinds import KINDS, kind_of
from numformer.support.checks import check_sizes
from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.support.memory import check_memory
from numformer.training.budget import Budget
from numformer.training.folder import RunFolder
from numformer.training.recipe import Recipe
from numformer.training.run import Examples, Plan, Run, refuse_changes, saved_plan
from numformer.training.shards import useful_shards
from numformer.weights import model_file, opening
from numformer.weights.bases import started_from

_TOKENS_PER_SHARD = 256  # with fewer, adding up the shards' gradients costs more than it gains
_TABLES = ("embedding.weight", "positions.weight", "segments.weight")
_BRANCH_ENDS = ("heads.output.weight", "contract.weight")


@dataclass(frozen=True, kw_only=True)
class TextPreset(Recipe):
    CONFIG = BertConfig

    context: int  # the most tokens that are read at once
    merges: int = 0  # of a new tokenizer
    embedding_start: float = 1.0  # the length of an untrained token's vector
    silent_start: bool = False  # each branch ends in zeros, so an untrained block changes nothing
    most_steps: int | None = None  # when no budget is given, even if the epochs are not over
    label_smoothing: float = 0.0
    decay_vectors: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sizes(
            context=self.context, most_steps=1 if self.most_steps is None else self.most_steps
        )
        if self.merges < 0 or not 0 < self.embedding_start < 1e6:
            raise ValueError("merges must be 0 or more, and embedding_start above 0")


class Material(Protocol):
    """What a task makes of the user's files."""

    kind: str  # of model
    bases: tuple[str, ...]  # the kinds that it can start from
    labels: list[str] | None

    def preset(self, name: str | None) -> tuple[str, TextPreset]:
        """The named or default preset, fitted to the amount of text. "tune" and "lora" exist."""

    def new_tokenizer(self, merges: int, seed: int) -> Any: ...

    def examples(self, tokenizer: Any, plan: Plan) -> tuple[Examples, Examples]:
        """For training, and for validation."""

    def fingerprints(self) -> dict[str, str]: ...


@dataclass(frozen=True)
class Request:
    """What the user asked for. None means the default or, when resuming, the same as before."""

    material: Material
    preset: str | None = None
    budget: Budget | None = None
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    base: str | None = None
    lora_rank: int | None = None

    def origins(self) -> dict[str, Any]:
        base, rank = self.base and opening.lasting_name(self.base), self.lora_rank
        return self.material.fingerprints() | {"--from": base, "--lora": rank and str(rank)}


def start(request: Request) -> Run:
    if request.base and request.preset:
        raise InputError("--preset is for a new model; with --from, change settings by --set")
    if request.lora_rank and not request.base:
        raise InputError("--lora adapts a model that is trained already; name it with --from")
    seed = request.seed or 0
    preset, recipe, contents = (_from_a_base if request.base else _from_scratch)(request, seed)
    budget = request.budget or Budget("epochs", recipe.default_epochs)
    shards = useful_shards(recipe.batch_tokens, contents.model.config.d_model)
    shards = max(1, min(shards, recipe.batch_tokens // _TOKENS_PER_SHARD))
    origins = {name: value or "not given" for name, value in request.origins().items()}
    plan = Plan(preset, recipe, budget, seed, shards, origins)
    run = Run(plan, contents, *request.material.examples(contents.tokenizer, plan))
    steps = recipe.default_epochs * run.steps_per_epoch
    if not request.budget and recipe.most_steps and steps > recipe.most_steps:
        plan.budget = Budget("steps", recipe.most_steps)
    return run


def resume(request: Request, folder: RunFolder) -> Run:
    plan = saved_plan(folder, model_file.read_run(folder.model)[1], TextPreset)
    asked = {"--preset": request.preset, "--seed": request.seed} | request.origins()
    refuse_changes(
        folder, plan.choices(), asked | plan.recipe.changed(**request.settings).settings()
    )
    saved = opening.read_ours(folder.model, with_run=True)
    run = Run(plan, saved, *request.material.examples(saved.tokenizer, plan))
    run.restore(folder, saved, request.budget)
    return run


def _from_scratch(request: Request, seed: int) -> tuple[str, TextPreset, model_file.Saved]:
    material = request.material
    preset, recipe = material.preset(request.preset)
    recipe = recipe.changed(**request.settings)
    tokenizer = material.new_tokenizer(recipe.merges, seed)
    cls, config_class = KINDS[material.kind]
    sizes = {"vocab_size": len(tokenizer), "max_length": recipe.context}
    config = _config(config_class(vocab_size=1), request, dict(recipe.model) | sizes)
    _check_room(config, recipe, config.num_matrix_weights)
    model = cls(config, seed)
    for name, parameter in model.named_parameters():
        if name.endswith(_TABLES) or name == "output.weight":
            parameter.value *= recipe.embedding_start
        if name.endswith(_BRANCH_ENDS) and recipe.silent_start:
            parameter.value[...] = 0
    return preset, recipe, model_file.Saved(model, tokenizer, labels=material.labels)


def _from_a_base(request: Request, seed: int) -> tuple[str, TextPreset, model_file.Saved]:
    material, name = request.material, str(request.base)
    base = opening.open_model(name, for_classes=material.kind == "classifier")
    if (kind := kind_of(base.model)) not in material.bases:
        fits = {"language model": "--task generate", "translator": "nothing: train it anew"}
        cure = fits.get(str(kind), "--task classify")
        raise InputError(f"{name} is a {kind}, and cannot become a {material.kind}; use {cure}")
    if base.tokenizer is None or base.is_altered:
        lack = "settings that were changed by hand" if base.is_altered else "no tokenizer"
        raise InputError(f"{name} has {lack}, so only Python can tune it: see nf.Trainer")
    preset, recipe = material.preset("lora" if request.lora_rank else "tune")
    was = base.model.config
    dropouts = {n: rate for n, rate in vars(was).items() if "dropout" in n} | dict(recipe.model)
    recipe = replace(recipe, model=dropouts, context=min(recipe.context, was.max_length))
    of_new = {*vars(was), "merges", "embedding_start", "silent_start"} - dropouts.keys()
    if unused := request.settings.keys() & of_new:
        raise InputError(f"{unused.pop()} is a setting of a new model, and not for --from")
    recipe = recipe.changed(**request.settings)
    if recipe.context > was.max_length:
        raise InputError(f"context={recipe.context} is more than this model's {was.max_length}")
    if (request.lora_rank or 0) > was.d_model:
        raise InputError(f"--lora {request.lora_rank} is above the model's width, {was.d_model}")
    config = _config(was, request, dict(recipe.model) | {"lora_rank": request.lora_rank})
    frozen = replace(config, lora_rank=None).num_matrix_weights if request.lora_rank else 0
    _check_room(config, recipe, config.num_matrix_weights - frozen)
    same = material.labels is not None and base.labels == material.labels
    if base.labels:
        note(f"Head: {'kept, as the labels are the same' if same else 'new, as the labels differ'}")
    model = started_from(base.model, material.kind, config, seed, keep_classes=same)
    source = opening.lasting_name(name) if request.lora_rank else None
    return (
        preset,
        recipe,
        model_file.Saved(model, base.tokenizer, labels=material.labels, base=source),
    )


def _config(start: Any, request: Request, changes: dict[str, Any]) -> Any:
    labels = request.material.labels
    try:
        return replace(start, **changes, **({"num_classes": len(labels)} if labels else {}))
    except ValueError as error:
        raise InputError(str(error)) from None


def _check_room(config: Any, recipe: TextPreset, learning: int) -> None:
    """A weight that learns has a gradient, Adam's two averages, and copies while it is saved."""
    if learning > model_file.MAX_PARAMETERS or config.num_layers > model_file.MAX_LAYERS:
        raise InputError(
            f"{learning:,} weights in {config.num_layers:,} layers would learn, and the limits are "
            f"{model_file.MAX_PARAMETERS:,} and {model_file.MAX_LAYERS:,}; with --lora, few learn"
        )
    kept = 3 * config.d_ff + 10 * config.d_model + 2 * config.num_heads * recipe.context
    activations = max(recipe.batch_tokens, recipe.context) * config.num_layers * kept
    cure = "try --lora 8, a smaller model, or a lower --set batch_tokens=N or --set context=N"
    check_memory(4 * (7 * learning + activations), "this run", cure)
