"""From a recorded pass to all that the page shows: a tree of stops, each with its pictures."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from numformer.core import Array, Layer, Parameter
from numformer.explorer import lessons
from numformer.explorer.passes import LOSS, MODEL, Pass, arrays_of, shapes_at_other_lengths
from numformer.explorer.pictures import Axis, Picture, length_of, packed
from numformer.gradcheck.measure.arrays import RELATIVE
from numformer.layers import (
    Embedding,
    MixtureOfExperts,
    OutputProjection,
    ScaledDotProductAttention,
    Softmax,
)
from numformer.layers.add_norm import AddNorm
from numformer.recording import Call

_RIVALS, _RIVALS_OF_A_WORD = 12, 5  # of the tokens that were not wanted, how many are shown
_ROUNDING = 1e-10  # a gradient that is shorter than this is zero
_NAMED_BY_CLASS = {MODEL, LOSS, "sublayer", "heads", "attention", "rule", "norm"}
_NAMED_BY_CLASS |= {"relu", "gelu", "silu"}


@dataclass(frozen=True)
class Walk:
    told: dict[str, Any]  # for JSON
    numbers: bytes  # float32, where the pictures say


def walk_of(done: Pass, right: Pass | None = None) -> Walk:
    """`right` is the same pass with no mistake in it, to compare with. Both are then in float64."""
    return _Walker(done, right).walk()


class _Walker:
    def __init__(self, done: Pass, right: Pass | None) -> None:
        self.done, self.right, self.example = done, right or done, done.example
        self.logits = done.calls[MODEL].output
        model = self.right.calls[MODEL].layer
        self.other_lengths, self.other_shapes = shapes_at_other_lengths(model, self.example)
        self.other_shapes[LOSS] = self.other_shapes.get(MODEL, [])[-1:]
        self.holders: dict[Parameter, list[str]] = defaultdict(list)
        for name, call in done.calls.items():
            for held in vars(call.layer).values():
                if isinstance(held, Parameter):
                    self.holders[held].append(name)
        self.children = _children(done.calls)
        self.softmaxes = {  # each attention's
            name: child
            for name, call in done.calls.items()
            for child in self.children[name]
            if isinstance(call.layer, ScaledDotProductAttention) and child == f"{name}.softmax"
        }
        self.labels: dict[str, list[str]] = {
            f"tokens {lane}": self.example.tokens(ids[0])
            for lane, ids in enumerate(self.example.inputs)
        }
        wanted = done.wanted[done.wanted != self.example.unscored].tolist()
        scored = done.calls[LOSS].inputs[1].ravel() != self.example.unscored
        best = np.nan_to_num(done.chances[scored]).max(axis=0)
        likeliest = np.argsort(-best, kind="stable").tolist()
        shown = [*dict.fromkeys([*wanted, *likeliest[: len(wanted) + _RIVALS]])]
        self.classes = Axis("classes", shown[: len({*wanted}) + _RIVALS])
        self.labels["classes"] = self.example.classes(self.classes.chosen or [])

    def walk(self) -> Walk:
        pictures = {name: list(self._pictures(name)) for name in self.done.calls}
        numbers = packed([picture for each in pictures.values() for picture in each])
        stops = {name: self._stop(name, pictures[name]) for name in self.done.calls}
        kinds = {stops[name]["lesson"]: call for name, call in self.done.calls.items()}
        example, loss = self.example, float(self.done.calls[LOSS].output)
        told = {
            "source": example.source,
            "target": example.target,
            "notes": example.notes,
            "loss": loss if np.isfinite(loss) else None,
            "words": [word_in(self.done, word) for word in range(len(example.words))],
            "labels": self.labels | {"wanted": self._wanted()},
            "stops": stops,
            "lessons": {key: lessons.told_of(call) for key, call in kinds.items()},
        }
        return Walk(told, numbers)

    def _wanted(self) -> list[str]:
        """For each token of the last input, the one that its row is asked to predict, if any."""
        example = self.example
        if example.targets.shape != example.inputs[-1].shape:
            return []
        wanted = self.done.wanted.tolist()
        return ["" if id == example.unscored else example.classes([id])[0] for id in wanted]

    def _stop(self, name: str, pictures: list[Picture]) -> dict[str, Any]:
        call = self.done.calls[name]
        along = [axis for axis in self._axes(name, -1, call.output) if axis]
        on_tokens = [int(axis.labels[-1]) for axis in along if axis is not self.classes]
        has_rows = len(on_tokens) == 1 and np.ndim(call.d_output) == 3
        lengths = [length_of(parameter.grad) for parameter in call.layer.parameters()]
        return {
            "title": _title(name, call),
            "lesson": lessons.kind_of(call),
            "children": self.children[name],
            "stack": self._is_stack(name),
            "lane": on_tokens[0] if on_tokens else len(self.example.inputs) - 1,
            "answered": call.answered if name != LOSS else 0.5,  # before any of the model's
            "gradient": length_of(call.d_output),
            "byToken": [length_of(row) for row in call.d_output[0]] if has_rows else None,
            "ofWeights": length_of(np.array(lengths, float)) if lengths else None,
            "ids": [*self._ids(name)],
            "pictures": [picture.told for picture in pictures],
        }

    def _is_stack(self, name: str) -> bool:
        """Does it hold a list of layers, one after another? The diagram then keeps it open."""
        if isinstance(self.done.calls[name].layer, MixtureOfExperts):
            return False
        return any(child[-1].isdigit() or self._is_stack(child) for child in self.children[name])

    def _ids(self, name: str) -> Iterator[dict[str, Any]]:
        call = self.done.calls[name]
        for label, array in zip(_input_names(call), call.inputs, strict=False):
            for lane, ids in enumerate(self.example.inputs):
                if name != LOSS and isinstance(array, np.ndarray) and np.array_equal(array, ids):
                    yield {"name": label, "ids": ids[0].tolist(), "labels": f"tokens {lane}"}
                    break

    def _pictures(self, name: str) -> Iterator[Picture]:
        call = self.done.calls[name]
        names = [*_input_names(call), "output"]
        for place, value in enumerate(arrays_of(call)):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim:
                role = "input" if place < len(call.inputs) else "output"
                yield self._of_call(name, place, names[place], role)
        if name == LOSS:
            chances = self.done.chances.reshape(self.logits.shape)
            yield Picture("probabilities", "inside", chances, self._axes(LOSS, 0, self.logits))
        if isinstance(call.layer, Softmax) and np.any(hide := call.options.get("hide")):
            mask = np.broadcast_to(np.asarray(hide, float), call.output.shape)
            yield Picture("hide", "inside", mask, self._axes(name, -1, call.output))
        yield from self._of_attention(name)
        for label, held in vars(call.layer).items():
            if isinstance(held, Parameter):
                yield self._of_weight(name, label, held)

    def _of_weight(self, name: str, label: str, held: Parameter) -> Picture:
        picture = Picture(label, "weight", held.value, self._weight_axes(name, held.value))
        gradient, holders = None if held.frozen else held.grad, self.holders[held]
        arrived = length_of(self.done.calls[name].d_output) or 0
        picture.told = {
            "isTied": len(holders) > 1 and gradient is not None,
            "isTwin": name != holders[0],  # so that a tied one is counted once
            # What arrives at a key's bias sums to nothing, and only rounding is left.
            "isRounding": label == "bias" and 0 < (length_of(gradient) or 0) < RELATIVE * arrived,
        }
        twin = vars(self.right.calls.get(name, self.done.calls[name]).layer)[label]
        return _judged(picture, gradient, None if held.frozen else twin.grad)

    def _of_call(self, name: str, place: int, label: str, role: str) -> Picture:
        def gradient_in(call: Call) -> Any:
            is_output = place in (-1, len(call.inputs))
            return call.d_output if is_output else dict(enumerate(call.d_inputs)).get(place)

        call = self.done.calls[name]
        value = arrays_of(call)[place]
        picture = Picture(label, role, value, self._axes(name, place, value))
        return _judged(picture, gradient_in(call), gradient_in(self.right.calls.get(name, call)))

    def _of_attention(self, name: str) -> Iterator[Picture]:
        """Attention's weights show from the block around it inwards, and its scores close by."""
        if self._is_stack(name) or name[-1].isdigit():
            return
        for inner, softmax in self.softmaxes.items():
            if inner == name:
                yield self._of_call(softmax, 0, "scores", "inside")
            if f"{inner}.".startswith(f"{name}."):
                yield self._of_call(softmax, -1, "weights", "inside")

    def _axes(self, name: str, place: int, value: Any) -> list[Axis | None]:
        shape, shapes = getattr(value, "shape", ()), self.other_shapes.get(name, [])
        other = shapes[place] if -len(shapes) <= place < len(shapes) else ()
        along = {
            (ids.shape[1], self.other_lengths[lane]): Axis(f"tokens {lane}")
            for lane, ids in enumerate(self.example.inputs[: len(self.other_lengths)])
        }
        sizes = zip(shape, other if len(other) == len(shape) else shape, strict=True)
        axes = [along.get(pair) for pair in sizes]
        if shape == self.logits.shape and np.array_equal(value, self.logits, equal_nan=True):
            axes[-1] = self.classes
        return axes

    def _weight_axes(self, name: str, value: Array) -> list[Axis | None]:
        """Of a table with a row for each token, the rows that matter here."""
        call, first = self.done.calls[name], None
        if isinstance(call.layer, OutputProjection):
            first = self.classes if len(value) == self.logits.shape[-1] else None
        elif isinstance(call.layer, Embedding) and value.ndim == 2 and any(self._ids(name)):
            first = Axis(f"rows of {name}", [*dict.fromkeys(call.inputs[0][0].tolist())])
            self.labels[first.labels] = self.example.tokens(first.chosen or [])
        return [first, *[None] * (value.ndim - 1)]


def word_in(done: Pass, word: int) -> dict[str, Any]:
    """A word of the target, its probability, and the likeliest tokens for its place."""
    text, rows = done.example.words[word]
    chances = np.nan_to_num(done.chances[rows[0]])
    best = np.argsort(-chances, kind="stable")[:_RIVALS_OF_A_WORD].tolist()
    rivals = zip(done.example.classes(best), chances[best].tolist(), strict=True)
    chance = float(np.nan_to_num(done.chance_of(word)))
    return {"text": text, "tokens": len(rows), "chance": chance, "likeliest": [*rivals]}


def _judged(picture: Picture, gradient: Any, right: Any) -> Picture:
    picture.gradient = gradient
    if gradient is not right and isinstance(right, np.ndarray):
        picture.verdict = _verdict(gradient, right)
        picture.right = right if picture.verdict else None
    return picture


def _verdict(gradient: Any, right: Array) -> tuple[str, ...] | None:
    if not isinstance(gradient, np.ndarray):
        return ("missing",)
    if gradient.shape != right.shape:
        return "of shape {0}", str(gradient.shape)
    error, size = length_of(gradient - right), length_of(right) or 0
    if error is None:
        return ("not finite",)
    if error <= RELATIVE * size + _ROUNDING:
        return None
    if size < _ROUNDING:
        return ("not zero",)
    share = 100 * error / size
    return "off by {0}%", f"{share:,.0f}" if share >= 10 else f"{share:.2g}"


def _children(calls: dict[str, Call]) -> dict[str, list[str]]:
    """The calls that each one made. The loss is shown as the model's last."""
    children: dict[str, list[str]] = {name: [] for name in calls}
    under_way = [MODEL]
    for name, call in list(calls.items())[1:]:
        del under_way[max(1, call.depth) :]
        children[under_way[-1]].append(name)
        under_way.append(name)
    return children


def _input_names(call: Call) -> list[str]:
    parameters = inspect.signature(call.layer.forward).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "input")
    return (names + [rest] * len(call.inputs))[: len(call.inputs)]


def _title(name: str, call: Call) -> str:
    layer: Layer = call.layer
    last = (call.path or name).rpartition(".")[2]
    if last.isdigit():
        return f"{'Expert' if call.path.endswith(f'experts.{last}') else 'Layer'} {int(last) + 1}"
    if last in _NAMED_BY_CLASS or last.endswith("_norm") or isinstance(layer, MixtureOfExperts):
        return lessons.name_of(layer)
    words = re.sub("^(self|cross|feed)_", r"\1-", last).replace("_", " ").capitalize()
    return words + " block" * isinstance(layer, AddNorm)
