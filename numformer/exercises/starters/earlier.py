"""Starters that were once handed out, and have since changed with the library's source.

A student's untouched copy of one must never be taken for an attempt.
"""

import re

# What a starter says now, and what it said in version 0.1.
_EDITS = {
    "length, width = x.shape\n    return x.reshape(batch, length, num_heads, width // num_heads)": (
        "length, _ = x.shape\n    return x.reshape(batch, length, num_heads, -1)"
    ),
    "batch, num_heads, length, width = x.shape": "batch, _, length, _ = x.shape",
    "length, num_heads * width)": "length, -1)",
    "import Layer\n\n\nclass CrossEntropy": "import Layer\nPAD_ID = 0\nclass CrossEntropy",
    "ignore_id=None": "ignore_id=PAD_ID",
    "import RotaryPositions,": "import LinearWithoutBias, RotaryPositions,",
    "self.num_heads, self.num_groups =": (
        "linear = Linear if bias else LinearWithoutBias\n        self.num_heads, self.num_groups ="
    ),
}


def earlier_starters(name: str, code: str) -> list[str]:
    """Those of the exercise whose starter is now `code`."""
    code = re.sub(r"Linear\((.*), bias=bias", r"linear(\1", code)
    for now, then in _EDITS.items():
        code = code.replace(now, then)
    return [code, *_FIRST_STARTERS.get(name, ())]


_FIRST_STARTERS = {
    "cross_entropy": [
        '''
import numpy as np

from numformer import Layer

PAD_ID = 0


class CrossEntropy(Layer):
    """The mean, over targets that are not padding, of -sum(wanted * log softmax(logits)).

    logits are (..., V) and target_ids (...). With label smoothing s, `wanted` is 1 - s on the
    target, plus s / V on every class.
    """

    def __init__(self, label_smoothing=0.0):
        self.label_smoothing = float(label_smoothing)

    def forward(self, logits, target_ids):
        raise NotImplementedError  # replace this line

    def backward(self, d_loss=1.0):
        raise NotImplementedError  # replace this line
''',
    ],
}
