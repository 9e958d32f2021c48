"""How a language model, a classifier or a T5 begins: from scratch, or from another model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from numformer.layers.by_length import LONGEST_PLAIN
from numformer.model import BertConfig, T5Config
from numformer.model.kinds import KINDS, kind_of
from numformer.support.checks import check_sizes
from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.support.memory import check_memory
from numformer.tasks.runs import Request
from numformer.training.recipe import Recipe
from numformer.training.run import Run
from numformer.training.worker import MIN_LOGIT_ROWS
from numformer.weights import model_file, opening
from numformer.weights.bases import started_from

_TABLES = ("embedding.weight", "positions.weight", "segments.weight")
_BRANCH_ENDS = ("attention.output.weight", "contract.weight")
CURES = {
    "language model": "use --task generate",
    "T5": "it learns from a table of pairs, with --task translate",
    "translator": "train it anew, or start from a T5 such as google-t5/t5-small",
}


@dataclass(frozen=True, kw_only=True)
class TextPreset(Recipe):
    CONFIG = BertConfig
    COPIES = 3  # of each weight: its value, and Adam's two averages

    context: int  # the most tokens that are read at once
    merges: int = 0  # of a new tokenizer
    embedding_start: float = 1.0  # the length of an untrained token's vector
    silent_start: bool = False  # each branch ends in zeros, so an untrained block changes nothing
    most_steps: int | None = None  # when no budget is given, even if the epochs are not over
    least_steps: int = 0  # likewise, even if they are
    label_smoothing: float = 0.0
    decay_vectors: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sizes(
            context=self.context, most_steps=1 if self.most_steps is None else self.most_steps
        )
        if self.merges < 0 or not 0 < self.embedding_start < 1e6:
            raise ValueError("merges must be 0 or more, and embedding_start above 0")

    def tokens_at_once(self) -> int:
        """About how many tokens' activations a step holds in memory."""
        return max(self.batch_tokens, self.context)


class Tuning(ABC):
    """The part of a `Task` that starts from another model's weights."""

    recipe_class = TextPreset
    run_class = Run
    kind: str  # of model
    bases: tuple[str, ...]  # the kinds that it can start from
    labels: list[str] | None = None

    @abstractmethod
    def preset(self, name: str | None) -> tuple[str, TextPreset]:
        """The named or default preset, fitted to the amount of text. "tune" and "lora" exist."""

    def preset_name(self, config: Any, lora_rank: int | None) -> str:
        """Of the one that tunes a model with this config."""
        return "lora" if lora_rank else "tune"

    def begin(self, request: Request, seed: int) -> tuple[str, TextPreset, model_file.Saved]:
        if request.preset:
            raise InputError("--preset is for a new model; with --from, change settings by --set")
        return _from_a_base(self, request, seed)


class TextTask(Tuning):
    """A model of one text can also start from scratch."""

    @abstractmethod
    def new_tokenizer(self, merges: int, seed: int) -> Any: ...

    def begin(self, request: Request, seed: int) -> tuple[str, TextPreset, model_file.Saved]:
        if request.base:
            return super().begin(request, seed)
        return _from_scratch(self, request, seed)


def _from_scratch(
    task: TextTask, request: Request, seed: int
) -> tuple[str, TextPreset, model_file.Saved]:
    preset, recipe = task.preset(request.preset)
    recipe = recipe.changed(**request.settings)
    unused = request.settings.keys() & {"top_k", "balance", "renormalize", "pool_balance"}
    if unused and not recipe.model["num_experts"]:
        raise InputError(f"{unused.pop()} is a setting of experts; add --set num_experts=N")
    tokenizer = task.new_tokenizer(recipe.merges, seed)
    cls, config_class = KINDS[task.kind]
    sizes = {"vocab_size": len(tokenizer), "max_length": recipe.context}
    config = _config(config_class(vocab_size=1), task.labels, dict(recipe.model) | sizes)
    _check_room(config, recipe, config.num_matrix_weights, may_adapt=False)
    model = cls(config, seed)
    for name, parameter in model.named_parameters():
        if name.endswith(_TABLES) or name == "output.weight":
            parameter.value *= recipe.embedding_start
        if name.endswith(_BRANCH_ENDS) and recipe.silent_start:
            parameter.value[...] = 0
    return preset, recipe, model_file.Saved(model, tokenizer, labels=task.labels)


def _from_a_base(
    task: Tuning, request: Request, seed: int
) -> tuple[str, TextPreset, model_file.Saved]:
    name = str(request.base)
    base = opening.open_model(name, for_classes=task.kind == "classifier")
    if (kind := kind_of(base.model)) not in task.bases:
        cure = CURES.get(str(kind), "use --task classify")
        raise InputError(f"{name} is a {kind}, and cannot become a {task.kind}; {cure}")
    if base.tokenizer is None or base.is_altered:
        lack = "settings that were changed by hand" if base.is_altered else "no tokenizer"
        raise InputError(f"{name} has {lack}, so only Python can tune it: see nf.Trainer")
    was = base.model.config
    preset, recipe = task.preset(task.preset_name(was, request.lora_rank))
    dropouts = {n: rate for n, rate in vars(was).items() if "dropout" in n} | dict(recipe.model)
    if getattr(was, "num_experts", None):
        dropouts["balance"] = was.balance  # which, like those, acts only in training
    elif "balance" in request.settings:
        raise InputError(f"balance is a setting of experts, and {name} has none")
    recipe = replace(recipe, model=dropouts, context=min(recipe.context, was.max_length))
    of_new = {*vars(was), "merges", "embedding_start", "silent_start"} - dropouts.keys()
    if unused := request.settings.keys() & of_new:
        raise InputError(f"{unused.pop()} is a setting of a new model, and not for --from")
    recipe = recipe.changed(**request.settings)
    if recipe.context > was.max_length:
        raise InputError(f"context={recipe.context} is more than this model's {was.max_length}")
    if (request.lora_rank or 0) > was.d_model:
        raise InputError(f"--lora {request.lora_rank} is above the model's width, {was.d_model}")
    config = _config(was, task.labels, dict(recipe.model) | {"lora_rank": request.lora_rank})
    frozen = replace(config, lora_rank=None).num_matrix_weights if request.lora_rank else 0
    _check_room(config, recipe, config.num_matrix_weights - frozen, may_adapt=not frozen)
    kept = None
    if base.labels and sorted(base.labels) == task.labels:
        kept = [base.labels.index(label) for label in task.labels]
    if base.labels:
        note(f"Head: {'kept, as the labels are the same' if kept else 'new, as the labels differ'}")
    saved = model_file.Saved(
        started_from(base.model, task.kind, config, seed, kept),
        base.tokenizer,
        labels=task.labels,
        base=opening.lasting_name(name) if request.lora_rank else None,
        is_tuned=True,
        prefix=base.prefix,
    )
    return preset, recipe, saved


def _config(start: Any, labels: list[str] | None, changes: dict[str, Any]) -> Any:
    try:
        return replace(start, **changes, **({"num_classes": len(labels)} if labels else {}))
    except ValueError as error:
        raise InputError(str(error)) from None


def _check_room(config: Any, recipe: TextPreset, learning: int, *, may_adapt: bool) -> None:
    """A weight that learns has its `COPIES`, and a gradient for each shard of the batch."""
    if learning > model_file.MAX_PARAMETERS or config.num_layers > model_file.MAX_LAYERS:
        raise InputError(
            f"{learning:,} weights in {config.num_layers:,} layers would learn, and the limits are "
            f"{model_file.MAX_PARAMETERS:,} and {model_file.MAX_LAYERS:,}"
            + ("; with --lora, few learn" if may_adapt else "")
        )
    weights = (recipe.COPIES + recipe.shards_for(config.d_model)) * learning
    # What a block keeps of one token. T5's attention is never blockwise, so it keeps its weights.
    keys = recipe.context if isinstance(config, T5Config) else min(recipe.context, LONGEST_PLAIN)
    block = 3 * config.d_ff + 7 * config.d_model + 2 * config.num_heads * keys
    if getattr(config, "num_experts", None):  # each of its experts keeps the input and output too
        block += 3 * (config.top_k - 1) * config.d_ff + 2 * config.top_k * config.d_model
    layers = config.num_layers
    kept = block + layers * config.d_model if recipe.recompute else layers * block
    logits = config.vocab_size * (2 * MIN_LOGIT_ROWS + config.d_model)  # and the table's gradient
    cures = [] if recipe.recompute else ["--set recompute=true"]
    cures += ["--lora 8"] if may_adapt else []
    cures += ["a smaller model", "or a lower --set batch_tokens=N or --set context=N"]
    cure = f"try {', '.join(cures)}"
    check_memory(4 * (weights + recipe.tokens_at_once() * kept + logits), "this run", cure)
