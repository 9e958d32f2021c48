"""Up to format 3, the blocks of GPT and BERT had other paths.

stack.layers.0.self_attention.sublayer.heads    is now   blocks.0.attention
stack.layers.0.self_attention.norm                       blocks.0.attention_norm
stack.layers.0.feed_forward.sublayer                     blocks.0.feed_forward
stack.layers.0.feed_forward.dropout                      blocks.0.feed_forward_dropout
stack.norm                                               norm
"""

import re
from collections.abc import Mapping
from typing import TypeVar

from numformer.core import Layer, walk

Value = TypeVar("Value")
_PART = r"stack\.layers\.(\d+)\.(?:self_)?(attention|feed_forward)\."
_RULES = [
    (_PART + "sublayer", r"blocks.\1.\2"),
    (_PART + "(norm|dropout)", r"blocks.\1.\2_\3"),
    (r"(?<!bert\.)stack\.norm", "norm"),
]


def renamed(old: Mapping[str, Value], model: Layer) -> dict[str, Value]:
    """A user's own model may have a `stack` too, so a path that the model has is left as it is."""
    known = {path for path, _ in walk(model)}

    def new_name(path: str) -> str:
        new = path
        for pattern, replacement in _RULES:
            new = re.sub(rf"\b{pattern}\b", replacement, new)
        names = [path, new, re.sub(r"(blocks\.\d+\.attention)\.heads\b", r"\1", new)]
        fitting = [name for name in names if name in known]
        return (fitting or [n for n in names if n.rpartition(".")[0] in known] or names[-1:])[0]

    return {new_name(path): value for path, value in old.items()}
