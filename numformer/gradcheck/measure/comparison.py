"""Comparing one tensor's hand-written gradient with the numeric one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from numformer.core import Array
from numformer.gradcheck.measure.arrays import RELATIVE, as_numbers, first_largest, place_of
from numformer.gradcheck.measure.differences import Differences
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Tensor
from numformer.support.arguments import is_ids

# An element may be off by a RELATIVE share of itself, plus the numeric doubt,
OF_LARGEST = 1e-6  # plus this share of the tensor's largest element
OF_NORM = 5e-7  # a direction that is off by this share of the whole gradient starts a search

Verdict: TypeAlias = Literal[
    "ok", "zero", "unsure", "wrong", "wrong shape", "missing", "not finite", "not added"
]


@dataclass(frozen=True, eq=False)
class Row:
    """One line of a report: the gradient of one input or Parameter.

    `numeric` is NaN at the elements that were not measured one by one. `error` is the largest
    difference, as a share of the largest gradient, and `worst` is where the two differ most.
    """

    name: str
    is_parameter: bool
    verdict: Verdict
    error: float
    hand_written: Array | None
    numeric: Array
    worst: tuple[int, ...] | None
    label: str = ""  # such as "x (input)"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numeric.shape

    @property
    def passed(self) -> bool:
        return self.verdict in ("ok", "zero", "unsure")


class Comparison:
    """The two gradients of one tensor. The numeric one is filled in an element at a time."""

    def __init__(
        self, replay: Replay, tensor: Tensor, gradient: Any, rng: np.random.Generator
    ) -> None:
        self.replay, self.tensor, self.rng = replay, tensor, rng
        self.differences = Differences(replay, tensor, rng)
        shape = tensor.value.shape
        given = None if isinstance(gradient, list | tuple) else as_numbers(gradient)
        self.given = None if given is None else given.astype(np.float64)
        self.defect = _defect(self.given, shape)
        self.hand: Array = np.zeros(shape) if self.defect or self.given is None else self.given
        self.largest_hand = float(np.abs(self.hand).max(initial=0))
        self.numeric = np.full(shape, np.nan)
        self.doubt = np.zeros(shape)
        self.on_kink = np.zeros(shape, bool)
        self.jitter = 0.0  # how much the hand-written gradient moves with rounding alone
        self.negligible = 0.0  # a size that is nothing beside the layer's other gradients
        self.not_added: Literal["overwritten", "other"] | None = None

    def measure(self, elements: Iterable[int]) -> None:
        """Find the numeric gradient at these flat positions."""
        for element in elements:
            where = np.unravel_index(element, self.numeric.shape)
            if np.isnan(self.numeric[where]):
                claimed = float(self.hand[where])
                slack = (RELATIVE * abs(claimed) + OF_LARGEST * self.largest_hand) / 10
                slope = self.differences.slope(where, 1.0, claimed, slack)
                self.numeric[where], self.doubt[where] = slope.value, slope.doubt
                size = max(abs(slope.value), abs(claimed))
                self.on_kink[where] = slope.bend > max(1e-2 * size, 10 * slope.noise)

    def measure_all(self) -> None:
        self.measure(range(self.numeric.size))

    def measure_sample(self, count: int) -> None:
        """Measure `count` or so telling elements, and cover the rest with random directions."""
        self.measure(self._telling_elements(count))
        for _ in range(2 if count else 1):
            if self.wrong.any():
                return
            self._follow_direction()

    def _telling_elements(self, count: int) -> list[int]:
        """The largest, some zeros and non-zeros, and one from each row that an id looks up."""
        hand = self.hand.ravel()
        chosen = [first_largest(np.abs(hand))]
        for group in (np.flatnonzero(hand), np.flatnonzero(hand == 0)):
            chosen += self.rng.choice(group, min(count // 3, len(group)), replace=False).tolist()
        for ids in filter(is_ids, self.replay.values):
            if self.hand.ndim == 2 and ids.min() >= 0 and ids.max() < len(self.hand):
                rows, uses = np.unique(ids, return_counts=True)
                rows = rows[np.argsort(-uses, kind="stable")][: count // 3]
                width = self.hand.shape[1]
                chosen += (rows.astype(int) * width + self.rng.integers(width)).tolist()
        return chosen

    def _follow_direction(self) -> None:
        """Move all elements at once. If that slope is off, halve the set to find the cause."""
        shape = self.hand.shape
        direction = self.rng.uniform(0.5, 1, shape) * self.rng.choice([-1, 1], shape)
        norm = float(np.linalg.norm(self.hand))

        def excess(suspects: range) -> float:
            part = np.zeros(shape)
            part.flat[suspects.start : suspects.stop] = direction.flat[
                suspects.start : suspects.stop
            ]
            claimed = float(np.vdot(part, self.hand))
            slope = self.differences.slope(..., part, claimed, OF_NORM * norm)
            if slope.bend > 1e-2 * norm and slope.bend > 10 * slope.noise:
                return slope.bend  # a kink is worth finding too
            rounding = self.rounding * len(suspects) ** 0.5
            return float(abs(slope.value - claimed) - slope.doubt - rounding - OF_NORM * norm)

        suspects = range(self.hand.size)
        if excess(suspects) <= 0:
            return
        while len(suspects) > 1:
            middle = len(suspects) // 2
            suspects = max(suspects[:middle], suspects[middle:], key=excess)
        self.measure(suspects)

    @property
    def measured(self) -> Array:
        known: Array = ~np.isnan(self.numeric)
        return known

    @property
    def largest(self) -> float:
        """The size of the gradient, leaving out numeric values that are mostly doubt."""
        sure = (np.abs(self.numeric) - self.doubt)[self.measured]
        return max(self.largest_hand, float(sure.max(initial=0)))

    @property
    def rounding(self) -> float:
        """The hand-written gradient's own error. A true zero is often large terms cancelling."""
        sure = (np.abs(self.numeric) - self.doubt)[self.measured]
        is_zero = sure.size > 0 and sure.max() <= 1e-3 * self.largest_hand
        return max(self.jitter, self.negligible if is_zero else 0.0)

    @property
    def tolerance(self) -> Array:
        allowed: Array = RELATIVE * np.abs(self.numeric) + OF_LARGEST * self.largest
        return np.asarray(allowed + self.doubt + self.rounding)

    def differs_from(self, gradient: Array) -> Array:
        """Where `gradient` is not the numeric one. Written so that a NaN in it counts as wrong."""
        close = np.abs(gradient - self.numeric) <= self.tolerance
        return np.asarray(self.measured & ~close)

    def accepts(self, gradient: Any) -> bool:
        """Would this gradient pass in the place of the hand-written one?"""
        given = as_numbers(gradient)
        return (
            given is not None
            and given.shape == self.hand.shape
            and not self.differs_from(given).any()
        )

    @property
    def wrong(self) -> Array:
        return self.differs_from(self.hand)

    @property
    def verdict(self) -> Verdict:
        if self.defect:
            return self.defect
        if self.wrong.any():
            return "wrong"
        if self.not_added:
            return "not added"
        doubt = self.doubt[self.measured] + self.rounding
        if doubt.size and self.on_kink[self.measured].all():
            return "unsure"
        if self.largest <= doubt[~self.on_kink[self.measured]].max(initial=0):
            return "zero" if self.largest <= max(self.negligible, 1e-12) else "unsure"
        return "unsure" if np.median(doubt) > 1e-2 * self.largest else "ok"

    @property
    def coarseness(self) -> float:
        """About the smallest error that would show, as a share of the gradient's size."""
        return float(np.median(self.doubt[self.measured])) / self.largest

    @property
    def passed(self) -> bool:
        return self.verdict in ("ok", "zero", "unsure")

    def row(self) -> Row:
        verdict, worst, error = self.verdict, None, np.nan
        if verdict == "not finite" and self.given is not None:
            worst = int(np.argmax(~np.isfinite(self.given)))
            self.measure([worst])
        elif not self.defect:
            counted = self.wrong if self.wrong.any() else self.measured & ~self.on_kink
            gap = np.where(counted, np.abs(self.hand - self.numeric), 0)
            worst = first_largest(gap) if self.wrong.any() else None
            error = gap.max(initial=0) / (1 if verdict == "zero" else self.largest or 1)
        return Row(
            self.tensor.name,
            self.tensor.is_weight,
            verdict,
            float(error),
            self.given,
            self.numeric,
            None if worst is None else place_of(worst, self.numeric.shape),
            self.tensor.label or self.tensor.name,
        )


def _defect(gradient: Array | None, shape: tuple[int, ...]) -> Verdict | None:
    """What is wrong with a gradient before any comparison is made."""
    if gradient is None:
        return "missing"
    if gradient.shape != shape:
        return "wrong shape"
    return None if np.isfinite(gradient).all() else "not finite"
