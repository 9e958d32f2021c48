"""Is a model still just the Transformer that its config builds?

The key/value cache and the Trainer's shards rest on what our layers are known to do: they keep no
state, and mix neither sentences nor, without a mask, positions. Of any other layer, even a
subclass, that cannot be known. So a model that holds one is run by its plain `forward`.
"""

from dataclasses import replace
from functools import lru_cache

from numformer.core import Layer, Parameter, named_layers, walk
from numformer.model.config import TransformerConfig
from numformer.model.transformer import Transformer
from numformer.support.objects import contents
from numformer.swap import is_library_class

_METHODS = {"forward", "backward", "remember", "recall"}


def is_stock(model: Layer) -> bool:
    """Weights, ties and settings such as a dropout rate may differ. Classes and places may not."""
    if type(model) is not Transformer:
        return False
    below = walk(model)
    layers = {path: part for path, part in below if type(part) is not Parameter}
    return runs_library_code(model, *layers.values()) and _built(model.config) == [
        (path, type(layer)) for path, layer in layers.items()
    ]


def runs_library_code(*layers: object) -> bool:
    """False too if a function has been put in a method's place, on the class or on one layer."""
    patched = (layer for layer in layers if not _METHODS.isdisjoint(vars(layer)))
    return all(map(is_library_class, {type(layer) for layer in layers})) and all(
        _METHODS.isdisjoint(dict(contents(layer)))  # a recording's watchers do not count
        for layer in patched
    )


@lru_cache
def _built(config: TransformerConfig) -> list[tuple[str, type]]:
    sizes = ["source_vocab_size", "target_vocab_size", "d_model", "num_heads", "d_ff", "max_length"]
    tiny = replace(config, **dict.fromkeys(sizes, 1))  # type: ignore[arg-type]
    return [(path, type(layer)) for path, layer in named_layers(Transformer(tiny, rng=0))[1:]]
