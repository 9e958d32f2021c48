"""What is under test, how it is to be run, and what one run gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from numformer.core import Array, Parameter
from numformer.gradcheck.replay.calling import Reading, Unusable
from numformer.gradcheck.replay.held import Place
from numformer.support.arguments import is_numbers
from numformer.support.errors import InputError

RESULT, STEP = "result", "the step of "  # how the names of two kinds of gradient begin


class Broken(Unusable):
    """What an nf.Layer returned is against our rules."""


class NotFinite(Unusable):
    """Forward returned NaN or infinity."""


class BadOverride(InputError):
    """The user's `pairing=`, `backward_gets=` or `output=` names something that is not there."""


@dataclass(eq=False)
class Tensor:
    """An array whose gradient is under test: an input, a Parameter's value, or a plain weight."""

    name: str
    value: Array
    parameter: Parameter | None = None
    place: Place | None = None  # of a weight that is no Parameter
    is_wire: bool = False  # true for a nudge to a child's output, while the wiring is traced
    label: str = ""  # in a report, if that is not the name

    @property
    def is_weight(self) -> bool:
        return self.parameter is not None or self.place is not None


class Gap(NamedTuple):
    """Something that was not compared, with the entries of `pairing=` that complete or waive it."""

    text: str
    pairing: Mapping[str, str | None] = {}


@dataclass(frozen=True)
class Plan:
    """How to run someone's code, and where to find its gradients. `settle.py` works it out."""

    methods: tuple[str, str | None] = ("forward", "backward")  # None: forward does both
    pairing: Mapping[str, str | None] = field(default_factory=dict)  # as the user gave it
    backward_gets: Sequence[str] | None = None  # likewise
    output: str | None = None  # the attribute that holds it, such as "self.state.h"
    reading: Reading | None = None
    weights: tuple[str, ...] = ()  # the paths of those that are no Parameters
    sources: Mapping[str, str] = field(default_factory=dict)  # tensor -> its key in `Pass.offers`
    rate: float = 1.0  # a step, divided by this, is a gradient
    gaps: tuple[Gap, ...] = ()
    unchecked: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()


@dataclass
class Pass:
    """What one forward and backward pass produced."""

    gradients: dict[Tensor, Any] = field(default_factory=dict)
    offers: dict[str, Any] = field(default_factory=dict)  # whatever might be a gradient
    output: Array = field(default_factory=lambda: np.empty(0))
    modified: list[tuple[str, str]] = field(default_factory=list)  # which pass, and which array
    reshaped: list[str] = field(default_factory=list)  # gradients with other axes of size 1
    backward_drew: bool = False  # did backward use random numbers?


def is_returned(source: str) -> bool:
    return source.partition("[")[0] == RESULT


def is_stored(source: str) -> bool:
    """Is the gradient kept in an attribute, and not returned or seen in a step?"""
    return not is_returned(source) and not source.startswith(STEP)


def has_shape_of(gradient: Any, value: Array) -> bool:
    """But for axes of size 1: some code keeps a bias's gradient as (1, D)."""
    return is_numbers(gradient) and np.squeeze(gradient).shape == value.squeeze().shape
