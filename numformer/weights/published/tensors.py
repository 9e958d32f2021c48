"""From safetensors files into a model's weights. A pickle is never read."""

from pathlib import Path
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.support.errors import InputError, listed
from numformer.weights.published.hub import Source
from numformer.weights.published.names import UNUSED, place_of, plain

WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"


class Tensors:
    """Those of one file or of several shards, by their plain names. Each is read when asked for."""

    def __init__(self, source: Source) -> None:
        from safetensors import safe_open

        self.places: dict[str, tuple[Path, str]] = {}
        self.dtypes: dict[str, str] = {}
        for path in _files(source):
            with safe_open(path, "numpy") as file:
                for key in file.keys():  # noqa: SIM118
                    if plain(key) in self.places:
                        raise InputError(f"it has the tensor {plain(key)} twice")
                    self.places[plain(key)] = path, key
                    self.dtypes[key] = file.get_slice(key).get_dtype()

    def __getitem__(self, name: str) -> Array:
        from safetensors import safe_open

        path, key = self.places[name]
        if self.dtypes[key] not in ("F64", "F32", "F16", "BF16"):
            raise InputError(
                f"its tensor {key} is {self.dtypes[key].replace('F8', 'float8')}, and quantised "
                "weights are not read. Use the model's release in bfloat16, float16 or float32"
            )
        with safe_open(path, "numpy") as file:  # anew, or all that was read would stay in memory
            return file.get_tensor(key)

    def named(self, names: list[str]) -> str:
        return listed([self.places[name][1] if name in self.places else name for name in names])

    def differ(self, one: str, other: str) -> bool:
        """Are both here, with different values?"""
        return {one, other} <= self.places.keys() and not np.array_equal(self[one], self[other])

    def tie(self, first: str, *twins: str) -> None:
        """A tied tensor may have been saved under any of its names, or under several."""
        for twin in twins:
            if self.differ(first, twin):
                raise InputError(
                    f"{self.named([twin])} differs from {self.named([first])}, to which it is "
                    "tied. If it is the output's, set tie_word_embeddings to false in config.json"
                )
            if twin in self.places:
                self.places.setdefault(first, self.places.pop(twin))

    def drop(self, *beginnings: str) -> None:
        self.places = {n: place for n, place in self.places.items() if not n.startswith(beginnings)}


def _files(source: Source) -> list[Path]:
    source.fetch(_INDEX)
    source.fetch(WEIGHTS, shown=not source.path(_INDEX))
    names = [WEIGHTS]
    if not source.path(WEIGHTS):
        if not (names := sorted({*source.json(_INDEX).get("weight_map", {}).values()})):
            raise InputError(
                f"it has no {WEIGHTS}. Only safetensors are read: a .bin or .pt is a pickle, which "
                "can run code. If you trust it, load it in transformers and call save_pretrained"
            )
        source.fetch(*names, shown=True)
    if missing := [name for name in names if not source.path(name)]:
        raise InputError(f"it has no {listed(missing)}, which its index names")
    return [source.folder / name for name in names]


def fill(model: Any, family: str, tensors: Tensors, *, may_lack_head: bool) -> None:
    """Every weight must be found, and every tensor used."""
    weights = dict(model.named_parameters())
    places = {ours: place_of(family, ours, model.config) for ours in weights}
    names = {ours: plain(place.name) for ours, place in places.items()}
    _tie(model, family, tensors, embedding=next(iter(names.values())))
    if may_lack_head:
        names = {n: name for n, name in names.items() if "bert." in n or name in tensors.places}
    if missing := [name for name in dict.fromkeys(names.values()) if name not in tensors.places]:
        problem = f"it lacks the tensor(s) {tensors.named(missing)}"
        if all(name.startswith("cls.") for name in missing) and len(missing) > 2:
            problem += (
                ". With no masked-token head, it can only be tuned: train --task classify --from"
            )
        if any(name.endswith("experts.gate_up_proj") for name in tensors.places):
            problem += ". Its experts are joined: save it again with save_original_format=True"
        raise InputError(problem)
    if spare := sorted(
        n for n in tensors.places.keys() - names.values() if not UNUSED.fullmatch(n)
    ):
        raise InputError(f"the tensor(s) {tensors.named(spare)} are left over")
    for ours, theirs in names.items():
        array, weight, place = tensors[theirs], weights[ours].value, places[ours]
        fits = array.size == weight.size * (1 if place.third is None else 3)
        if not fits or (laid := place.to_ours(array)).shape != weight.shape:
            shape = f"has the shape {array.shape}"
            raise InputError(f"{tensors.named([theirs])} {shape}, which does not fit its config")
        weight[...] = laid
        del array, laid
        if not np.isfinite([weight.min(), weight.max()]).all():
            raise InputError(f"{tensors.named([theirs])} is not finite")


def _tie(model: Any, family: str, tensors: Tensors, embedding: str) -> None:
    is_tied = model.config.tie_embeddings and hasattr(model, "output")
    if is_tied:
        tensors.tie(embedding, place_of(family, "output.weight", model.config).name)
    if is_tied and family == "bert":
        tensors.tie("cls.predictions.decoder.bias", "cls.predictions.bias")
    tensors.drop("cls.predictions.bias")  # which an untied BERT has too, and never reads
