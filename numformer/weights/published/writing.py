"""Writing a folder that the transformers library opens, with no code of ours."""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from numformer.core import Array, named_weights
from numformer.model import merge_lora
from numformer.model.kinds import kind_of
from numformer.support.errors import InputError, listed, needing_hub
from numformer.text.published import PublishedTokenizer
from numformer.weights.changes import changes_in
from numformer.weights.model_file import Saved
from numformer.weights.published.configs import Settings, settings_for
from numformer.weights.published.names import place_of
from numformer.weights.published.tensors import WEIGHTS
from numformer.weights.published.tokenizer_classes import PLAIN, USUAL
from numformer.weights.published.tokenizer_export import as_published
from numformer.weights.published.tokenizer_files import CONFIG, DEFINITION, TEMPLATE


def check_unused(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} is there already. Give --out a new or empty folder")


def export(saved: Saved, folder: Path) -> tuple[str, list[str]]:
    """Returns their class's name, and the training settings it lacks. Adapters are merged."""
    with needing_hub():
        import tokenizers  # noqa: F401
        from safetensors.numpy import save_file

    model, kind = saved.model, str(kind_of(saved.model))
    if kind == "translator":
        raise InputError(
            "transformers has no counterpart for our own translator, the Transformer. Of "
            "translators, a T5 can be exported: see train --from google-t5/t5-small"
        )
    if changed := list(changes_in(model).state):
        raise InputError(f"{listed(changed)} was changed by hand, and has no counterpart there")
    if model.config.lora_rank:
        merge_lora(model)
    settings, dropped = settings_for(model.config, kind)
    tokenizer = saved.tokenizer
    if not isinstance(tokenizer, PublishedTokenizer | None):
        tokenizer = as_published(tokenizer, kind)
    files = _tokenizer_files(tokenizer, settings["model_type"], model.config.max_length)
    settings |= _about_its_task(saved, tokenizer, kind)
    tensors = _tensors(model, settings["model_type"])
    settings["dtype"] = np.result_type(*tensors.values()).name
    files["config.json"] = _json(settings)

    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as partial:  # so that a failure leaves the folder empty
        save_file(tensors, os.path.join(partial, WEIGHTS), metadata={"format": "pt"})
        for name, text in files.items():
            Path(partial, name).write_bytes(text.encode())
        shutil.copymode(Path(partial, "config.json"), Path(partial, WEIGHTS))
        for name in (WEIGHTS, *files):  # config.json last, since it makes the folder a model
            os.replace(Path(partial, name), folder / name)
    return settings["architectures"][0], dropped


def _tensors(model: Any, family: str) -> dict[str, Array]:
    parts: dict[str, list[Array]] = {}  # GPT-2's queries, keys and values come in this order
    for name, weight in named_weights(model):
        place = place_of(family, name, model.config)
        parts.setdefault(place.name, []).append(np.ascontiguousarray(place.to_theirs(weight.value)))
        weight.value = np.empty(0)  # so that a large model is never in memory twice
    tensors = {name: each[0] if len(each) == 1 else np.hstack(each) for name, each in parts.items()}
    if (bias := tensors.get("cls.predictions.decoder.bias")) is not None:
        tensors["cls.predictions.bias"] = bias  # they keep it under two names
    return tensors


def _about_its_task(saved: Saved, tokenizer: PublishedTokenizer | None, kind: str) -> Settings:
    start, ends = (tokenizer.start_id, tokenizer.end_ids) if tokenizer else (None, [])
    if kind == "T5":
        start, ends = (start, ends) if tokenizer else (0, [1])
        settings = {"decoder_start_token_id": start, "eos_token_id": ends[0], "pad_token_id": 0}
        tasks = {"translation": {"prefix": saved.prefix}, "whole_lines": saved.whole_lines}
        return settings | ({"task_specific_params": tasks} if tokenizer else {})
    # With a pad_token_id, their embedding would give that token's row no gradient.
    marks = {"bos_token_id": start, "eos_token_id": ends[0] if len(ends) == 1 else ends or None}
    if kind != "classifier":
        return marks | {"pad_token_id": None}
    labels = saved.labels or [f"LABEL_{n}" for n in range(saved.model.config.num_classes)]
    numbers = {label: number for number, label in enumerate(labels)}
    return marks | {"pad_token_id": None, "id2label": dict(enumerate(labels)), "label2id": numbers}


def _tokenizer_files(tokenizer: PublishedTokenizer | None, family: str, length: int) -> Settings:
    if tokenizer is None:
        return {}
    settings: Settings = {"tokenizer_class": PLAIN, "model_max_length": length}
    settings |= tokenizer.settings
    if family == "qwen2" and settings["tokenizer_class"] != USUAL[family]:
        raise InputError(
            "with attention_output_bias=False it is a qwen2, for which transformers uses only "
            "Qwen's tokenizer. Save the model alone, with nf.save, and export that"
        )
    files = {DEFINITION: tokenizer.definition}
    if isinstance(settings.get("chat_template"), str):
        files[TEMPLATE] = settings.pop("chat_template")
    return files | {CONFIG: _json(settings)}


def _json(settings: Settings) -> str:
    return json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
