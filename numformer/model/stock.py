"""Is a model still just what its config builds?

The key/value cache and the Trainer's shards rest on what our layers are known to do: they keep no
state, and mix neither sentences nor, without a mask, positions. Of any other layer, even a
subclass, that cannot be known. So a model that holds one is run by its plain `forward`.
"""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from numformer.core import Layer, Parameter, named_layers, walk
from numformer.model.kinds import KINDS
from numformer.support.objects import contents
from numformer.swap import is_library_class

_METHODS = {"forward", "backward", "remember", "recall"}
_SIZE = re.compile("vocab_size|d_model|d_ff|max_length|head_width|rank|num_(heads|groups)")


def is_stock(model: Layer) -> bool:
    """Weights, ties and settings such as a dropout rate may differ. Classes and places may not."""
    config = getattr(model, "config", None)
    cls: Any = type(model)
    if (cls, type(config)) not in KINDS.values():
        return False
    below = walk(model)
    layers = {path: part for path, part in below if type(part) is not Parameter}
    return runs_library_code(model, *layers.values()) and _built(cls, config) == [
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
def _built(cls: Any, config: Any) -> list[tuple[str, type]]:
    sizes = [name for name, size in vars(config).items() if size and _SIZE.search(name)]
    tiny = replace(config, **{name: 1 if "num_" in name else 2 for name in sizes})
    return [(path, type(layer)) for path, layer in named_layers(cls(tiny, rng=0))[1:]]
