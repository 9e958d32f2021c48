"""Is a model still just the Transformer that its config builds?

The key/value cache and the Trainer's shards rest on what our layers are known to do: they keep no
state, and mix neither sentences nor, without a mask, positions. Of any other layer, even a
subclass, that cannot be known. So a model that holds one is run by its plain `forward`.
"""

from dataclasses import replace
from functools import lru_cache

from numformer.core import Layer, named_layers, parts
from numformer.model.config import TransformerConfig
from numformer.model.transformer import Transformer
from numformer.support.objects import contents
from numformer.swap import is_library_class

_Outline = list[tuple[str, type, dict[str, type]]]  # each layer's path, class, and parts' classes


def is_stock(model: Layer) -> bool:
    """Weights, sizes and settings such as a dropout rate may differ. Classes and places may not."""
    if type(model) is not Transformer:
        return False
    layers = named_layers(model)
    return runs_library_code(*(layer for _, layer in layers)) and _outline(layers) == _built(
        model.config
    )


def runs_library_code(*layers: object) -> bool:
    """False too if a function has been put in a method's place, on the class or on one layer."""
    return all(map(is_library_class, {type(layer) for layer in layers})) and not any(
        callable(held) and not isinstance(held, Layer)
        for layer in layers
        for _, held in contents(layer)
    )


def _outline(layers: list[tuple[str, Layer]]) -> _Outline:
    return [(path, type(layer), {n: type(p) for n, p in parts(layer)}) for path, layer in layers]


@lru_cache
def _built(config: TransformerConfig) -> _Outline:
    sizes = ["source_vocab_size", "target_vocab_size", "d_model", "num_heads", "d_ff", "max_length"]
    tiny = replace(config, **dict.fromkeys(sizes, 1))  # type: ignore[arg-type]
    return _outline(named_layers(Transformer(tiny, rng=0)))
