"""Testing what a layer declares in `mixes` and `handles`, on the inputs that it really gets.

A false declaration leaves the gradient right, and spoils batches, threads or the cache.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from numformer.cache import Cache
from numformer.core import MIXES, Array, Layer, named_layers
from numformer.gradcheck.replay.calling import parameters_of
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.rewind import set_state
from numformer.layers import look_ahead_mask
from numformer.mixing import is_built_in, mixes_of
from numformer.recording import record
from numformer.support.arguments import is_float, leaves

Change = Callable[[Array], Array]


def false_declarations(replay: Replay, rng: np.random.Generator) -> list[str]:
    """Of the layer under test and of the user's layers in it, the innermost that are false."""
    layers = dict(named_layers(replay.layer))
    tested = [path for path, layer in layers.items() if _is_tested(path, layer)]
    if not tested:
        return []
    root = replay.fresh_copy()
    inputs, options = root.current_inputs()
    with record(root.layer) as calls:
        root.layer.forward(*inputs, **options)
    found: dict[str, str] = {}
    for path in reversed([path for path in tested if path in calls]):  # children first
        call = calls[path]
        if not any(wrong.startswith(f"{path}.".lstrip(".")) for wrong in found):
            trial = _Trial(Replay(call.layer, call.inputs, call.options), rng, is_inside=bool(path))
            if fault := trial.first_fault():
                found[path] = f"{type(call.layer).__name__} declares {fault}"
    return list(dict.fromkeys(found.values()))


def _is_tested(path: str, layer: Layer) -> bool:
    """A child speaks only for its own lines, as ours do: it may hold a layer that mixes more."""
    if (mixes := mixes_of(layer)) not in ("features", "positions") or (path and is_built_in(layer)):
        return False
    allowed = MIXES[: MIXES.index(str(mixes)) + 1]
    is_alike = all(mixes_of(below) in allowed for _, below in named_layers(layer))
    return is_alike or not (path or is_built_in(layer))


class _Trial:
    """Runs one layer's forward on changed inputs. The first input says what a token is."""

    def __init__(self, replay: Replay, rng: np.random.Generator, is_inside: bool) -> None:
        self.replay, self.layer, self.rng, self.is_inside = replay, replay.layer, rng, is_inside
        self.inputs, self.options = replay.current_inputs()
        self.mixes, parameters = mixes_of(self.layer), parameters_of(self.layer.forward)
        hands_on = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        self.takes = {*parameters, *(("hide", "cache") if hands_on else ())}
        self.x = np.asarray(self.inputs[0] if self.inputs else 0.0)
        self.axes = self.x.ndim - is_float(self.x)  # those that count tokens
        replay.freeze()

    def first_fault(self) -> str | None:
        for test in (self._state, self._mixing, self._padding, self._cache):
            with suppress(Exception):  # a layer may refuse inputs that the user never gave it
                if fault := next(test(), None):
                    return fault
        return None

    def _state(self) -> Iterator[str]:
        def after(*history: Change) -> list[Any]:
            self.replay.rewind()
            for change in history:
                self.layer.train().forward(*map(change, self.inputs), **self.options)
            for generator, state in self.replay.snapshot.generators:
                set_state(generator, state)
            seen = [self.layer.train(on).forward(*self.inputs, **self.options) for on in (1, 0)]
            with suppress(ValueError):
                seen += self.layer.state_dict().values()
            return [array for array in leaves(seen) if isinstance(array, np.ndarray)]

        fresh, used = after(), after(self._noisy)
        if len(fresh) != len(used) or not all(map(_agree, fresh, used)):
            yield (
                f'`mixes = "{self.mixes}"`, but it keeps state: one forward changes what the next '
                'one gives or stores. Declare `mixes = "examples"`.'
            )

    def _mixing(self) -> Iterator[str]:
        if self.axes < (1 if self.mixes == "features" else 2):
            return
        for axis in range(self.axes if self.mixes == "features" else 1):
            if not all(self._stands_alone(axis, place) for place in (0, -1)):
                what, cure = ("example", "examples") if axis == 0 else ("position", "positions")
                yield (
                    f'`mixes = "{self.mixes}"`, but the output for one {what} depends on the '
                    f'other {what}s, or on its place among them. Declare `mixes = "{cure}"`.'
                )

    def _stands_alone(self, axis: int, place: int) -> bool:
        """In training, the others are changed; dropout needs the same shape. Then they are cut."""
        size = max(self.x.shape[axis], 2)
        kept = (*[slice(None)] * axis, slice(place % size, place % size + 1))

        def whole(array: Array) -> Array:
            return array.repeat(size // array.shape[axis], axis)

        def others_changed(array: Array) -> Array:
            changed = self._noisy(whole(array))
            changed[kept] = whole(array)[kept]
            return changed

        def run(change: Change, training: bool) -> Array:
            inputs = [self._along(axis, change, item) for item in self.inputs]
            options = {name: self._along(axis, change, item) for name, item in self.options.items()}
            return self._run(inputs, options, training)

        together, alone = run(whole, False), run(lambda array: whole(array)[kept], False)
        is_cut = alone.shape != together.shape  # not if an input with fewer axes was broadcast
        return (not is_cut or _agree(together[kept], alone)) and _agree(
            run(whole, True)[kept], run(others_changed, True)[kept]
        )

    def _along(self, axis: int, change: Change, item: Any) -> Any:
        """Only arrays that have this axis of the first input are changed. A (Q, K) mask has not."""
        if not isinstance(item, np.ndarray):
            return item
        if item.dtype == bool and self.mixes == "features":
            item = np.broadcast_to(item, self.x.shape)
        is_shared = item.ndim < self.x.ndim and (item.dtype == bool or is_float(item))
        fits = item.ndim > axis and item.shape[axis] == self.x.shape[axis]
        return change(item) if fits and not is_shared else item

    def _padding(self) -> Iterator[str]:
        """One hidden position is added. In cross-attention, only the keys and values get it."""
        is_cross = self.is_inside and len(self.inputs) == 3 and not self._is_a_sequence()
        if "padding" not in self.layer.handles or not (is_cross or self._is_a_sequence()):
            return
        length = self.inputs[-1].shape[-2]

        def run(inputs: Any, hide: Array) -> Array:
            return self._run(
                inputs, self.options | ({"hide": hide} if "hide" in self.takes else {})
            )

        unpadded = run(self.inputs, np.zeros((1, length), bool))
        for place in [length] if is_cross or "start" in self.takes else [length, 0]:
            longer = self.inputs[1:] if is_cross else self.inputs
            padded = [np.insert(x, [place], self._noisy(x[..., :1, :]), -2) for x in longer]
            hide = np.arange(length + 1)[None] == place
            if is_cross:
                out = run([self.inputs[0], *padded], hide)
            else:
                out = np.delete(run(padded, hide), place, axis=-2)
            if not _agree(unpadded, out):
                yield (
                    f'"padding" in `handles`, but a hidden position on the '
                    f"{'right' if place else 'left'} changes the output of others"
                    f"{', where it is used as cross-attention' if is_cross else ''}."
                )

    def _cache(self) -> Iterator[str]:
        is_model = len(self.inputs) == 1 and self.x.ndim == self.axes == 2  # from ids to logits
        if "cache" not in self.layer.handles or not (is_model or self._is_a_sequence()):
            return
        length, cache = self.x.shape[self.axes - 1], Cache()

        def run(start: int, end: int, **options: Any) -> Array:
            inputs = [x[:, start:end] if is_model else x[..., start:end, :] for x in self.inputs]
            if "cache" not in self.takes:  # it is handed all keys and values, and the new queries
                inputs[1:] = [x[..., :end, :] for x in self.inputs[1:]]
                options = {"start": start} if "start" in self.takes else {}
            if "hide" in self.takes and not is_model:
                options["hide"] = look_ahead_mask(length)[start:end, :end]
            return self.layer.forward(*inputs, **options)

        self.replay.rewind()
        self.layer.eval()
        stepwise = [run(start, start + 1, cache=cache) for start in range(length)]
        if not _agree(run(0, length), np.concatenate(stepwise, axis=-2)):
            yield (
                '"cache" in `handles`, but one token at a time it gives other outputs than on the '
                "whole text. With a cache there are more keys than queries, and the queries are "
                "the last positions."
            )

    def _is_a_sequence(self) -> bool:
        """Is it one (B, ..., T, width) array, or such a query, key and value with one T?

        An input that is called `scores` is none: it has positions on its last axis too.
        """
        return (
            self.axes > 1
            and "scores" not in self.takes
            and len(self.inputs) in (1, 3)
            and all(is_float(x) and x.shape[:-1] == self.x.shape[:-1] for x in self.inputs)
        )

    def _run(self, inputs: Any, options: dict[str, Any], training: bool = False) -> Array:
        self.replay.rewind()
        return np.array(leaves(self.layer.train(training).forward(*inputs, **options))[0])

    def _noisy(self, item: Any) -> Any:
        """Other values of the same kind. Positive numbers stay positive, and ids stay in range."""
        if not isinstance(item, np.ndarray) or item.dtype == bool:
            return np.copy(item) if isinstance(item, np.ndarray) else item
        if not is_float(item):
            return (item + 1) % (item.max() + 1)
        return item * self.rng.uniform(0.2, 3, item.shape)


def _agree(one: Array, other: Array) -> bool:
    """To within float32's rounding, which a layer may use inside."""
    size = float(np.abs(one[np.isfinite(one)]).max(initial=0))
    return one.shape == other.shape and np.allclose(one, other, 0, 1e-5 * size, equal_nan=True)
