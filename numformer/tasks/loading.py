"""Saving any model, and opening a saved one as whatever it is for."""

from os import PathLike
from pathlib import Path
from typing import Any

from numformer.core import Layer
from numformer.support.errors import InputError
from numformer.tasks.translation.translator import Translator
from numformer.weights import model_file

PACKAGED_MODEL = Path(__file__).parents[1] / "pretrained" / "en-de.npz"


def save(path: str | PathLike[str], model: Layer) -> None:
    """Write any Layer's weights and state. `load(path, model=built)` reads them back."""
    if not isinstance(model, Layer):
        raise ValueError("write nf.save(path, model) for a Layer, or translator.save(path)")
    model_file.write(Path(path), model_file.Saved(model))


def load(path: str | PathLike[str] | None = None, model: Layer | None = None) -> Any:
    """Open a run folder or a model file; by default, the packaged English-German model.

    A model with layers of your own is loaded into `model`, which you have built in the same way.
    The result is a Translator if the file has a tokenizer, and has `.model`, in eval mode, anyway.
    """
    if not isinstance(model, Layer | None):
        raise ValueError("write nf.load(path, model=layer), with a Layer such as translator.model")
    file = PACKAGED_MODEL if path is None else Path(path)
    if file.is_dir():
        file /= model_file.FILE_NAME
    if not file.exists():
        raise InputError(f"there is no model at {file}; give the --out folder of `numformer train`")
    saved = model_file.read(file, model)
    saved.model.eval()
    if not saved.tokenizer:
        return saved
    return Translator(saved.model, saved.tokenizer, longest_target=saved.longest_target)


def load_translator(path: str | None) -> Translator:
    """For the commands, which need text."""
    loaded = load(path)
    if not isinstance(loaded, Translator):
        raise InputError(
            f"{path} has no tokenizer; write it with Translator(model, tokenizer).save"
        )
    return loaded
