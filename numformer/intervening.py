"""Changing what a layer hands on, while backward stays true to what ran."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

import numpy as np

from numformer.core import Array, Layer, named_layers
from numformer.memory import is_remembering
from numformer.recording import Watcher, watching
from numformer.support.arguments import is_float
from numformer.support.checks import check_upstream

Change = Callable[[Array], Any] | Layer


@contextmanager
def intervene(model: Layer, changes: Mapping[str, Change]) -> Iterator[None]:
    """While the block runs, each function's result replaces the output of the layer at its path.

    The paths are those of `record`. The function is given a copy, which it may write into. For
    backward, it must leave each element as it is, or put a constant there. The gradient goes on
    through the first kind, and stops at the second. To tell them apart, backward calls the function
    once more, on other numbers. For any other change, give a Layer, which has its own backward.
    """
    if not (isinstance(model, Layer) and isinstance(changes, Mapping)):
        raise ValueError('write nf.intervene(loaded.model, {"path": function}): a Layer and a dict')
    layers = dict(named_layers(model))
    _check(changes, layers)
    each = [_Intervention(path, change) for path, change in changes.items()]
    hooks = [(i.path, layers[i.path], i.forward, i.backward) for i in each]
    try:
        with watching(hooks, innermost=True):
            yield
    finally:
        if any(i.latest for i in each):  # a backward from now on would be wrong, so refuse it
            for layer in layers.values():
                vars(layer).update(_remembered=None, _stamp=None)


def _check(changes: Mapping[str, Change], layers: dict[str, Layer]) -> None:
    in_use = {id(layer) for layer in layers.values()}
    for path, change in changes.items():
        if path not in layers:
            near = "".join(f" Is it `{p}`?" for p in get_close_matches(str(path), layers, 1))
            raise ValueError(f"this model has no layer at `{path}`.{near} nf.record lists them.")
        if isinstance(change, type) or not callable(change):
            raise ValueError(f"`{path}` needs a function, such as `lambda y: 0 * y`, or a Layer")
        if isinstance(change, Layer) and id(change) in in_use:
            raise ValueError(f"the Layer for `{path}` is in use already; give `nf.shared(layer)`")
        in_use.add(id(change))


class _Intervention:
    def __init__(self, path: str, change: Change) -> None:
        self.path, self.change = path, change
        self.latest: tuple[Array, Array] | None = None  # the layer's output, and what replaced it
        self.has_run = False

    def forward(self, watcher: Watcher, inputs: tuple[Any, ...], options: Any) -> Array:
        output = watcher.__wrapped__(*inputs, **options)
        if not (isinstance(output, np.ndarray) and is_float(output)):
            kind = type(output).__name__
            raise ValueError(
                f"`{self.path}` gives a {kind}, and only floats in an array can change"
            )
        if isinstance(self.change, Layer):
            self.change.train(watcher.layer.training)
        new = self._applied(output)
        if isinstance(self.change, Layer) and self.change.total_extra_loss():
            raise ValueError(f"the Layer for `{self.path}` has an extra_loss; put it in the model")
        if is_remembering():
            self.latest, self.has_run = (output, new), True
        return new

    def backward(self, watcher: Watcher, d_out: tuple[Any, ...], options: Any) -> Any:
        latest, self.latest = self.latest, None
        if not self.has_run:  # its forward was before the block began
            return watcher.__wrapped__(*d_out, **options)
        if latest is None:
            raise RuntimeError(
                f"`{self.path}` runs backward twice, and an intervention remembers only one "
                "forward. To use one layer in two places, put `nf.shared(layer)` in the second."
            )
        if isinstance(self.change, Layer):
            return watcher.__wrapped__(self.change.backward(*d_out), **options)
        check_upstream(d_out[0], latest[1].shape)
        return watcher.__wrapped__(np.where(self._kept(*latest), d_out[0], 0), **options)

    def _applied(self, output: Array) -> Array:
        function = self.change.forward if isinstance(self.change, Layer) else self.change
        new = function(output.copy())
        if new is None or np.shape(new) != output.shape:
            found = "None" if new is None else f"the shape {np.shape(new)}"
            raise ValueError(
                f"the output of `{self.path}` has the shape {output.shape}, but its function "
                f"returned {found}"
            )
        return np.array(new, output.dtype)

    def _kept(self, output: Array, new: Array) -> Array:
        """True where the function leaves its input as it is. Elsewhere it must give a constant."""
        finite = np.nan_to_num(output, posinf=0, neginf=0)
        shifts = np.random.default_rng(0).uniform(0.5, 1, output.shape).astype(output.dtype)
        other = finite + (1 + np.abs(finite)) * shifts
        again = self._applied(other)
        kept = _same(new, output) & _same(again, other)
        if not (kept | _same(new, again)).all():
            raise RuntimeError(
                f"the function at `{self.path}` has no backward: it does more than keep some "
                "elements and fix the others. Give a Layer, with a forward and a backward."
            )
        return kept


def _same(one: Array, other: Array) -> Array:
    return (one == other) | (np.isnan(one) & np.isnan(other))
