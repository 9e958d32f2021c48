"""Which forward pass a layer's memory comes from, and passes that leave no memory.

A layer remembers one forward pass, so a second one takes the place of the first. That is ordinary
when no backward was meant to follow. But once a loss has run backward, every layer before it must
still hold the pass that this loss was computed from. To tell, passes are numbered: a new one
begins after any backward, and whenever a layer runs for the second time.
"""

import itertools
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

# The moment of a memory; its pass; and the first pass whose unused memory it has replaced.
Stamp = tuple[int, int, int]
next_moment = itertools.count(1).__next__
_ABSENT = object()
_pass_of: dict[int, int] = {}  # for the output of a whole model, by the id of its memory


class _Clock(threading.local):
    this_pass = 0  # 0 after a backward
    replaced_at = 0  # the latest moment at which an unused memory was replaced
    loss_pass = 0  # of the loss whose backward is under way
    # Inside `forward_only`: each attribute that a forward has assigned, with its earlier value.
    assigned: dict[tuple[int, str], tuple[Any, Any]] | None = None


clock = _Clock()


def new_stamp(replaced: Stamp | None) -> Stamp:
    now, this_pass = next_moment(), clock.this_pass
    if not this_pass or (replaced and replaced[1] == this_pass):
        clock.this_pass, clock.loss_pass, this_pass = now, 0, now
    if not replaced:
        return now, this_pass, this_pass
    clock.replaced_at = now
    return now, this_pass, replaced[2]


def note_output(output: Any) -> None:
    if isinstance(owner := _owner(output), np.ndarray):
        if id(owner) not in _pass_of:
            weakref.finalize(owner, _pass_of.pop, id(owner))
        _pass_of[id(owner)] = clock.this_pass


def backdated(stamp: Stamp, logits: Any) -> Stamp:
    """A loss belongs to the pass that made its logits, even if another has run since."""
    return stamp[0], _pass_of.get(id(_owner(logits))) or stamp[1], stamp[2]


def _owner(array: Any) -> Any:
    """The array of which this one is a view, or itself."""
    return array if (base := getattr(array, "base", None)) is None else base


def is_too_new(stamp: Stamp, of_a_loss: bool) -> bool:
    """For a memory that backward is about to use: has it replaced the one that the loss needs?"""
    _, own_pass, first_pass = stamp
    clock.this_pass = 0
    if of_a_loss:
        clock.loss_pass = max(clock.loss_pass, own_pass)
    return first_pass <= clock.loss_pass < own_pass


@contextmanager
def forward_only() -> Iterator[None]:
    """Inside this `with` block, forward passes remember nothing.

    They need less memory, and a backward that is still to come is not disturbed. What a layer's
    forward assigns to its attributes is put back at the end of the block. What it changes inside a
    list, a dict or a helper object is not, so use `remember` for what backward needs. Dropout stays
    as it is: call `eval()` to turn it off.
    """
    outer, assigned = clock.assigned, dict[tuple[int, str], tuple[Any, Any]]()
    clock.assigned = assigned
    try:
        yield
    finally:
        clock.assigned = outer
        for (_, name), (layer, value) in assigned.items():
            if value is not _ABSENT:
                vars(layer)[name] = value


def is_remembering() -> bool:
    """False inside `forward_only`."""
    return clock.assigned is None


def change_thread() -> None:
    """Before a backward whose forward and loss may have run on another thread."""
    clock.this_pass = clock.loss_pass = 0


def note_assignment(layer: object, name: str) -> None:
    """Inside `forward_only`, before `layer.name` is set. Only what a forward sets is put back."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "forward":
        frame = frame.f_back
    if frame and clock.assigned is not None:
        clock.assigned.setdefault((id(layer), name), (layer, vars(layer).get(name, _ABSENT)))
