"""Forgetting a forward pass, and getting its memory back by running it for a second time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from numformer.core import Array, Layer, Parameter, named_layers, named_weights, parts
from numformer.memory import clock, is_remembering
from numformer.recording import is_recorded
from numformer.state import LeftOut, held_by, is_state, items_of, mapped
from numformer.support.arguments import is_numbers, leaves
from numformer.support.objects import GENERATORS, is_ours, reachable
from numformer.swap import replica

_SAMPLE = 61  # numbers of an output. If dropout's masks change, so do some of these


class Forgotten(LeftOut):
    """Stands for an array that a user's forward left in an attribute."""

    _reason = (
        "was made by forward, so Recomputed has let go of it. If the next forward needs it, name "
        'the attribute in its class: `state_names = ("name",)`.'
    )


class Replay:
    """Make it before a forward of `layer`. It holds a twin, with copies of generators and state.

    So the second forward draws what the first drew, and moves no running average again.
    """

    def __init__(self, layer: Layer) -> None:
        self._before = {id(held): held for held in reachable(layer)}
        copies = {n: deepcopy(g) for n, g in self._before.items() if isinstance(g, GENERATORS)}
        self._twin = replica(layer, {weight: weight for _, weight in named_weights(layer)}, copies)
        self._global_state: Any = np.random.get_state()  # of np.random.rand and its like

    def forget(self, root: Layer, out: Any) -> None:
        """After the first forward: let go of all that it left for backward. State stays."""
        self._expected = _samples(out)
        if all(map(np.array_equal, self._global_state, np.random.get_state())):
            self._global_state = None  # it was not used
        _forget(root, lambda array: id(array) not in self._before)
        self._before.clear()

    @contextmanager
    def remembered(self, root: Layer, inputs: Any, options: Any) -> Iterator[None]:
        """Meanwhile `root` has its memory again, from the twin's forward."""
        with self._leaving_no_trace():
            found = _samples(self._twin.forward(*inputs, **options))
        if not all(map(_is_the_same, self._expected, found)):
            raise RuntimeError(
                f"{type(root).__name__} gave another output when it was recomputed, so its "
                "gradient would be wrong. Its inputs and weights must not change between forward "
                "and backward, and it must draw random numbers from an attribute such as "
                "`self.rng = np.random.default_rng(0)`."
            )
        twins, lent = dict(named_layers(self._twin)), dict[int, Array]()
        for path, layer in named_layers(root):
            twin = twins.get(path, layer)
            vars(layer).update(_remembered=twin._remembered, _stamp=twin._stamp)
            if not is_ours(type(layer)):
                made, now = items_of(twin), items_of(layer)
                new = {p: made[p] for p in made if type(now.get(p)) is Forgotten}
                lent |= {id(array): array for array in new.values()}
                _replace(layer, new)
        yield
        _forget(root, lambda array: id(array) in lent)
        _forget(self._twin, lambda array: True)  # now, and not when the garbage is next collected

    @contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        """On what the twin shares: NumPy's own generator, and Parameters that a forward moves."""
        own = (layer for _, layer in named_layers(self._twin) if not is_ours(type(layer)))
        held = (part for layer in own for _, part in parts(layer))
        values = {part: part.value.copy() for part in held if isinstance(part, Parameter)}
        loss_pass, state = clock.loss_pass, np.random.get_state()
        if self._global_state:
            np.random.set_state(self._global_state)
        yield
        if self._global_state:
            np.random.set_state(state)
        clock.loss_pass = loss_pass  # this was no new pass: the same backward goes on
        for weight, value in values.items():
            if not np.array_equal(weight.value, value):
                weight.value[...] = value


def may_replay(layer: Layer) -> bool:
    """Not if no backward will come, or if a recording must see all that happens."""
    return is_remembering() and not is_recorded(layer)


def _forget(root: Layer, is_of_the_pass: Callable[[Array], bool]) -> None:
    for _, layer in named_layers(root):
        vars(layer).update(_remembered=None, _stamp=None)
        if not is_ours(type(layer)):
            gone = {
                path: Forgotten(f"{type(layer).__name__}.{path}")
                for path, item in items_of(layer).items()
                if isinstance(item, np.ndarray) and is_of_the_pass(item)
                if not is_state(layer, path)
            }
            _replace(layer, gone)
        elif "weights" in vars(layer):
            vars(layer)["weights"] = None  # attention's


def _replace(layer: Layer, new: dict[str, Any]) -> None:
    """By their paths, some of the items that `layer` holds."""
    for held in list(held_by(layer)):
        if any(f"{path}.".startswith(f"{held.path}.") for path in new):
            held.put(mapped(new.get, held.path, held.value))


def _samples(out: Any) -> list[Array]:
    arrays = (np.asarray(leaf) for leaf in leaves(out) if is_numbers(leaf))
    return [a.flat[np.linspace(0, a.size - 1, min(a.size, _SAMPLE)).astype(int)] for a in arrays]


def _is_the_same(first: Array, second: Array) -> bool:
    """But for rounding, which can change with the number of BLAS's threads."""
    size = float(np.abs(first[np.isfinite(first)]).max(initial=0))
    return np.allclose(first, second, rtol=0, atol=1e-4 * size, equal_nan=True)
