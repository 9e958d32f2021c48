"""Saving any model, and opening a saved one as whatever it is for."""

from dataclasses import fields
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from numformer.core import Layer
from numformer.model.kinds import TRANSLATORS, kind_of
from numformer.support.errors import InputError
from numformer.swap import as_loaded
from numformer.tasks.classification.classifier import TextClassifier
from numformer.tasks.generation.generator import TextGenerator
from numformer.tasks.text_model import TextModel
from numformer.tasks.translation.translator import Translator
from numformer.weights import model_file, opening
from numformer.weights.published import reading

PACKAGED_MODEL = Path(__file__).parents[1] / "pretrained" / "en-de.npz"
PREFIX_IS_FOR_T5 = "--prefix tells a T5 what to do, and this model is not a T5"
_COMMANDS = {
    "translator": "translate --model",
    "T5": "translate --model",
    "language model": "generate --model",
    "classifier": "classify --model",
    "masked model": "train FILE --task classify --out DIR --from",
}


def save(path: str | PathLike[str], model: Layer, *, adapters_only: bool = False) -> None:
    """Write any Layer's weights and state. `load(path, model=built)` reads them back.

    With `adapters_only`, the frozen weights are left out, so `built` must have them already.
    """
    if not isinstance(model, Layer):
        raise ValueError("write nf.save(path, model) for a Layer, or translator.save(path)")
    model_file.write(Path(path), model_file.Saved(model), adapters_only=adapters_only)


def load(path: str | PathLike[str] | None = None, model: Layer | None = None) -> Any:
    """Open a run folder or a model file; by default, the packaged English-German model.

    A model with layers of your own is loaded into `model`, which you have built in the same way.
    The result has `.model`, in eval mode. If the file has a tokenizer, it also has `.tokenizer`,
    and by its task, `translate`, `generate` or `classify`. A Trainer turns dropout on for its
    steps, unless you have called `train()` or `eval()` yourself.
    """
    if not isinstance(model, Layer | None):
        raise ValueError("write nf.load(path, model=layer), with a Layer such as translator.model")
    file = PACKAGED_MODEL if path is None else Path(path)
    if file.is_dir() and model is None and opening.is_published(str(file)):
        return load_pretrained(file)
    saved = opening.read_ours(file, model)
    as_loaded(saved.model)
    return for_its_task(saved) if saved.tokenizer else saved


def load_pretrained(name: str | PathLike[str]) -> Any:
    """Open a published GPT-2, Llama, Qwen, Mistral, Mixtral, BERT or T5, by its name or folder.

    The result is like that of `load`. Its `.tokenizer` is None if the model came without one.
    """
    return for_its_task(reading.read(fspath(name)))


def for_its_task(saved: model_file.Saved) -> Any:
    kind = saved.task or kind_of(saved.model) or "translator"
    if kind in TRANSLATORS:
        return Translator(
            saved.model,
            saved.tokenizer,
            longest_target=saved.longest_target,
            whole_lines=saved.whole_lines,
            prefix=saved.prefix,
        )
    cls = {"language model": TextGenerator, "classifier": TextClassifier}.get(kind, TextModel)
    return cls(**{field.name: vars(saved)[field.name] for field in fields(cls)})


def load_for_command(name: str | None, *kinds: str, prefix: str | None = None) -> Any:
    """Any MODEL that has a tokenizer. If it is of none of these kinds, say which command fits."""
    if name and kinds and (kind := opening.kind_at(name)) not in kinds:
        command = f"numformer {_COMMANDS[kind]} {name}"
        raise InputError(f"{name} is a {kind}, and no {kinds[0]}. The command for it is: {command}")
    loaded = load_pretrained(name) if name and opening.is_published(name) else load(name)
    if loaded.tokenizer is None:
        is_translator = kind_of(loaded.model) in (None, *TRANSLATORS)
        own = f"nf.{'Translator' if is_translator else 'TextGenerator'}(model, tokenizer).save"
        raise InputError(
            f"{name} has no tokenizer. A published model needs its tokenizer.json. Write a model "
            f"of your own with {own}"
        )
    if prefix is not None:
        if kind_of(loaded.model) != "T5":
            raise InputError(PREFIX_IS_FOR_T5)
        loaded.prefix = prefix
    return loaded
