"""One example's way through a model, forward to the loss and back, as `nf.record` saw it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from numformer.core import Array, Layer
from numformer.explorer.example import Example
from numformer.explorer.lessons import is_patched
from numformer.layers import CrossEntropy, Dropout, Identity, Softmax
from numformer.model.balancing import mixtures_in
from numformer.recording import Call, record
from numformer.swap import shared, with_own_gradients

MODEL, LOSS = "model", "loss"  # the names of the two outermost calls


@dataclass(frozen=True)
class Pass:
    example: Example
    calls: dict[str, Call]  # in the order of the forward pass
    chances: Array  # (rows, V): the softmax of the logits

    def chance_of(self, word: int) -> float:
        rows = self.example.words[word][1]
        return float(np.prod(self.chances[rows, self.wanted[rows]], dtype=float))

    @property
    def wanted(self) -> Array:
        return self.example.targets.ravel()


def working_copy(model: Layer) -> Layer:
    """With dropout off and gradients of its own, so that the user's model is left as it was."""
    copy = with_own_gradients(model).eval()
    for layer in mixtures_in(copy):
        layer.balance = 0  # every gradient that is shown is of the one loss that is shown
    return copy


def loss_for(example: Example) -> Layer:
    return CrossEntropy(ignore_id=example.unscored)


def run(model: Layer, loss: Layer, example: Example, word: int | None = None) -> Pass:
    """With `word`, the loss is that word's alone. This adds to the gradients of `model`."""
    targets = (example if word is None else example.only(word)).targets
    with record(model) as calls, record(loss) as last:
        logits = model.forward(*example.inputs)
        loss.forward(logits, targets)
        model.backward(loss.backward())
    chances = Softmax().forward(logits).reshape(targets.size, -1)
    return Pass(example, _by_name(calls.history) | {LOSS: last[""]}, chances)


def arrays_of(call: Call) -> list[Any]:
    return [*call.inputs, call.output]


def shapes_at_other_lengths(
    model: Layer, example: Example
) -> tuple[list[int], dict[str, list[tuple[int, ...]]]]:
    """Other lengths for the inputs, and the shapes that each call's arrays then have.

    An axis that changes with an input runs along its tokens. That holds in a layer that we have
    never seen, and where source and target happen to be equally long.
    """
    taken = [ids.shape[1] for ids in example.inputs]
    room = getattr(getattr(model, "config", None), "max_length", 5)
    lengths = [n for n in (2, 3, 4, 5, 1) if n not in taken and n <= room][: len(taken)]
    if len(lengths) < len(taken):
        return [], {}
    copy = shared(model).eval()
    with record(copy) as calls:
        copy.forward(*map(np.resize, example.inputs, [(1, length) for length in lengths]))
    return lengths, {
        name: [getattr(array, "shape", ()) for array in arrays_of(call)]
        for name, call in _by_name(calls.history).items()
    }


def _by_name(history: list[Call]) -> dict[str, Call]:
    """By path, with a number for a layer's later calls. Those that do nothing are left out."""
    seen = Counter([LOSS])
    named = {}
    for call in history:
        if type(call.layer) not in (Dropout, Identity) or is_patched(call.layer):
            path = call.path or MODEL
            seen[path] += 1
            named[path if seen[path] == 1 else f"{path} ({seen[path]})"] = call
    return named
