"""Adapters are lost with their base. So a run keeps its own copy of a base that could change."""

from contextlib import suppress
from pathlib import Path

from numformer.core import named_weights
from numformer.model import merge_lora
from numformer.support.errors import InputError
from numformer.weights import model_file, opening
from numformer.weights.bases import frozen_hash


def keep_base(contents: model_file.Saved, folder: Path) -> None:
    """For a new run of adapters. Nothing that we do changes a published model."""
    if contents.base and not opening.is_published(contents.base):
        frozen = {name for name, weight in named_weights(contents.model) if weight.frozen}
        contents.base = str(_copy(contents.base, folder, frozen_hash(contents.model, frozen)))


def hand_over(folder: Path) -> None:
    """Before a run changes: runs beside it that were saved with no copy of it are given one."""
    folder = folder.resolve()
    for file in folder.parent.glob(f"*/{model_file.FILE_NAME}"):
        base, base_hash = file, ""
        with suppress(InputError, OSError):  # it is no model of ours
            base, base_hash = model_file.read_base(file) or (base, base_hash)
        if file.parent != folder and folder in (base.resolve(), base.resolve().parent):
            _copy(str(base / file.name if base.is_dir() else base), file.parent, base_hash)


def _copy(name: str, folder: Path, base_hash: str) -> Path:
    if not (copy := model_file.base_copy(folder.resolve(), base_hash)).exists():
        base = opening.open_model(name)
        if base.model.config.lora_rank:
            merge_lora(base.model)
        model_file.write(copy, model_file.Saved(base.model, base.tokenizer, labels=base.labels))
    return copy
