"""Reading a published GPT-2, Llama or BERT: safetensors only, and never a pickle."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.model import BertConfig
from numformer.support.errors import InputError, listed, needing_hub
from numformer.support.memory import check_memory
from numformer.swap import as_loaded
from numformer.text.published import PublishedTokenizer
from numformer.weights.blank import blank
from numformer.weights.hub import Source
from numformer.weights.model_file import MAX_LAYERS, Saved
from numformer.weights.published_configs import config_from
from numformer.weights.published_names import CONSTANTS, our_layout, plain, their_name

_OTHER_HEADS = {"masked model": ("pooler.", "cls.seq_relationship."), "classifier": ("cls.",)}


def read(name: str, *, for_classes: bool = False) -> Saved:
    """With `for_classes`, a BERT comes as a Classifier, and any head that it lacks is all zeros."""
    with _blaming(name):
        source = Source(name)
        with needing_hub():
            import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16)
            import safetensors  # noqa: F401
        config = config_from(settings := _settings(source))
        if config.num_layers > MAX_LAYERS:
            raise InputError(f"it has {config.num_layers:,} layers; the limit is {MAX_LAYERS:,}")
        largest = config.vocab_size * config.d_model
        check_memory(4 * (config.num_matrix_weights + largest), "it", "choose a smaller model")

        tensors, labels, kind = _Tensors(source), None, "language model"
        if isinstance(config, BertConfig):
            labels = _labels(settings, tensors)
            kind = "classifier" if labels or for_classes else "masked model"
            config = replace(config, num_classes=len(labels) if labels else 2)
        model = blank(kind, config)
        _fill(
            model, kind, settings["model_type"], tensors, may_lack_head=for_classes and not labels
        )
        if kind == "language model":  # it may have more end tokens; offline, the config's will do
            settings |= source.json("generation_config.json", needed=False)
        tokenizer = _tokenizer(source, settings)
        if tokenizer and len(tokenizer) > config.vocab_size:
            raise InputError(f"its tokenizer has more than the model's {config.vocab_size} tokens")
        return Saved(as_loaded(model), tokenizer, labels=labels)


def kind_at(name: str) -> str:
    """By its config alone, so that nothing large is downloaded."""
    with _blaming(name), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # `read` gives them
        settings = _settings(Source(name))
        if not isinstance(config_from(settings), BertConfig):
            return "language model"
    made_as = settings.get("architectures")
    classifies = "Classification" in str(made_as) if made_as else "id2label" in settings
    return "classifier" if classifies else "masked model"


def _settings(source: Source) -> dict[str, Any]:
    if not (settings := source.json("config.json")):
        raise InputError("it has no config.json")
    return settings


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except InputError as error:
        raise InputError(f"cannot load {name}: {error}") from None
    except Exception as error:  # a damaged file can make any step fail
        raise InputError(f"cannot load {name}: it is damaged or cut off ({error})") from error


class _Tensors:
    """Those of one file or of several shards, by their plain names. Each is read when asked for."""

    def __init__(self, source: Source) -> None:
        from safetensors import safe_open

        names = ["model.safetensors"]
        if not source.path(names[0]):
            index = source.json("model.safetensors.index.json")
            names = sorted({*index.get("weight_map", {}).values()}) or names
        self.places: dict[str, tuple[Path, str]] = {}
        for name in names:
            if not (path := source.path(name)):
                why = ". Only safetensors are read: a .bin or .pt is a pickle, which can run code"
                raise InputError(f"it has no {name}{why * (name == 'model.safetensors')}")
            with safe_open(path, "numpy") as file:
                self.places |= {plain(key): (path, key) for key in file.keys()}  # noqa: SIM118

    def __getitem__(self, name: str) -> Array:
        from safetensors import safe_open

        path, key = self.places[name]
        with safe_open(path, "numpy") as file:  # anew, or all that was read would stay in memory
            array: Array = file.get_tensor(key)
        if "float" not in array.dtype.name:
            raise InputError(f"its tensor {key} is {array.dtype}: quantised weights are not read")
        return array

    def named(self, names: list[str]) -> str:
        return listed([self.places[name][1] if name in self.places else name for name in names])


def _labels(settings: dict[str, Any], tensors: _Tensors) -> list[str] | None:
    if "classifier.weight" not in tensors.places:
        return None
    count, made_as = len(tensors["classifier.weight"]), "".join(settings.get("architectures") or [])
    if count < 2 or made_as not in ("", "BertForSequenceClassification"):
        raise InputError(f"its head, of a {made_as} with {count} output(s), is not implemented")
    names = settings.get("id2label") or {}
    return [str(names.get(str(number), f"LABEL_{number}")) for number in range(count)]


def _fill(model: Any, kind: str, family: str, tensors: _Tensors, may_lack_head: bool) -> None:
    """Every weight must be found, and every tensor used."""
    weights, places = dict(model.named_parameters()), tensors.places
    names = {ours: their_name(family, ours) for ours in weights}
    twins = {}  # a tied tensor may have been saved under both of its names
    if model.config.tie_embeddings and kind != "classifier":
        twins[their_name(family, "output.weight")] = next(iter(names.values()))
    if kind == "masked model":
        twins["cls.predictions.bias"] = "cls.predictions.decoder.bias"
    for twin, first in twins.items():
        if twin in places and first not in places:
            places[first] = places[twin]
        is_tied = model.config.tie_embeddings and twin in places and places[twin] != places[first]
        if is_tied and not np.array_equal(tensors[twin], tensors[first]):
            raise InputError(f"tie_word_embeddings is on, but {tensors.named([twin])} differs")
    if may_lack_head:
        names = {n: theirs for n, theirs in names.items() if "bert." in n or theirs in places}
    if missing := [name for name in dict.fromkeys(names.values()) if name not in places]:
        is_bare = all(name.startswith("cls.") for name in missing)
        cure = ". With no masked-token head, it can only be tuned: train --task classify --from"
        raise InputError(f"it lacks the tensor(s) {tensors.named(missing)}{cure * is_bare}")
    spare = sorted(places.keys() - {*names.values(), *twins})
    others = _OTHER_HEADS.get(kind, ())
    if spare := [n for n in spare if not (CONSTANTS.fullmatch(n) or n.startswith(others))]:
        raise InputError(f"the tensor(s) {tensors.named(spare)} are left over")
    for ours, theirs in names.items():
        array, weight = tensors[theirs], weights[ours].value
        fits = array.size == weight.size * (3 if "c_attn" in theirs else 1)
        if (
            not fits
            or (laid := our_layout(family, ours, model.config)(array)).shape != weight.shape
        ):
            shape = f"has the shape {array.shape}"
            raise InputError(f"{tensors.named([theirs])} {shape}, which does not fit its config")
        weight[...] = laid
        del array, laid
        if not np.isfinite([weight.min(), weight.max()]).all():
            raise InputError(f"{tensors.named([theirs])} is not finite")


def _tokenizer(source: Source, settings: dict[str, Any]) -> PublishedTokenizer | None:
    """Older models have only a list of tokens, from which the library makes the rest."""
    with needing_hub():
        from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer

    ends = np.ravel([] if settings.get("eos_token_id") is None else settings["eos_token_id"])
    if path := source.path("tokenizer.json"):
        definition = path.read_text(encoding="utf-8")
    elif path := source.path("vocab.txt"):
        lowercase = source.json("tokenizer_config.json").get("do_lower_case", True)
        definition = BertWordPieceTokenizer(str(path), lowercase=lowercase).to_str()
    elif (path := source.path("vocab.json")) and (merges := source.path("merges.txt")):
        made = ByteLevelBPETokenizer(str(path), str(merges))
        made.add_special_tokens([*filter(None, map(made.id_to_token, ends.tolist()))])
        definition = made.to_str()
    else:
        return None
    return PublishedTokenizer(definition, settings.get("bos_token_id"), ends.tolist())
