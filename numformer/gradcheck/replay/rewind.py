"""Winding a layer back, so that every forward pass starts from the same state.

A finite difference subtracts two outputs. That means something only if both passes drew the same
dropout masks and saw the same running averages, wherever the layer's author chose to keep them.
"""

import pickle
import random
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from types import CellType
from typing import Any

import numpy as np

from numformer.gradcheck.replay.held import named_globals, own_functions
from numformer.gradcheck.replay.writes import differs
from numformer.support.objects import GENERATORS, is_holder, reachable


def find_generators(root: object) -> list[Any]:
    """Every source of randomness that `root` may draw from: its own, its module's, the globals."""
    classes = {base for held in reachable(root) if is_holder(held) for base in type(held).mro()}
    members = [member for cls in classes for member in vars(cls).values()]
    found = [
        held
        for held in reachable([root, named_globals(root), members])
        if isinstance(held, GENERATORS)
    ]
    return [np.random, random, *(held for held in found if type(held) is not random.SystemRandom)]


def holds_generator(root: object) -> bool:
    return any(isinstance(held, GENERATORS) for held in reachable(root))


def get_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "setstate"):
        generator.setstate(state)
    else:
        generator.set_state(state)


@contextmanager
def unseeded_generators_seeded() -> Iterator[None]:
    """Meanwhile `np.random.default_rng()` takes its seed from NumPy's global generator."""
    real = np.random.default_rng

    def default_rng(seed: Any = None) -> np.random.Generator:
        return real(np.random.randint(2**31 - 1) if seed is None else seed)

    vars(np.random)["default_rng"] = default_rng
    try:
        yield
    finally:
        vars(np.random)["default_rng"] = real


def is_filled_cell(held: object) -> bool:
    """A variable of a closure, which has a value."""
    try:
        return isinstance(held, CellType) and held.cell_contents is not held
    except ValueError:
        return False


class Snapshot:
    """The attributes, containers, arrays and random generators below `root`, at one moment."""

    def __init__(self, root: object) -> None:
        # A method's default arguments, such as `cache={}`, outlive each call too.
        defaults = [(f.__defaults__, f.__kwdefaults__, vars(f)) for f in own_functions(root)]
        everything = reachable([root, defaults])
        dicts = [getattr(held, "__dict__", {}) if is_holder(held) else held for held in everything]
        self.dicts = [(held, dict(held)) for held in dicts if isinstance(held, dict)]
        self.lists = [(held, list(held)) for held in everything if isinstance(held, list | deque)]
        self.cells = [(c, c.cell_contents) for c in everything if is_filled_cell(c)]
        self.arrays = [
            (held, held.copy())
            for held in everything
            if isinstance(held, np.ndarray) and held.flags.writeable
        ]
        self.generators = [(held, get_state(held)) for held in find_generators(root)]

    def restore(self) -> None:
        for held_dict, entries in self.dicts:
            held_dict.clear()
            held_dict.update(entries)
        for held_list, items in self.lists:
            held_list.clear()
            held_list.extend(items)
        for cell, content in self.cells:
            cell.cell_contents = content
        for array, values in self.arrays:
            array[...] = values
        for generator, state in self.generators:
            set_state(generator, state)

    def forget_unchanged(self) -> None:
        """After one pass, stop restoring the arrays and generators that it did not touch."""
        self.arrays = [(now, then) for now, then in self.arrays if differs(now, then)]
        self.generators = [
            (generator, state)
            for generator, state in self.generators
            if pickle.dumps(get_state(generator)) != pickle.dumps(state)
        ]

    def random_position(self) -> bytes:
        """A value that changes whenever a random number is drawn."""
        return pickle.dumps([get_state(generator) for generator, _ in self.generators])
