"""What a diagnosis has to go on, and the test that every proposed explanation must pass."""

from dataclasses import dataclass

import numpy as np

from numformer.core import Array
from numformer.gradcheck.explain.locate import Wiring
from numformer.gradcheck.measure.comparison import Comparison
from numformer.gradcheck.measure.gradients import Measurement
from numformer.support.arguments import is_ids

SUBJECT = "<subject>"  # in a diagnosis, this stands for "The gradient of `x`"


@dataclass(frozen=True)
class Diagnosis:
    """A likely cause: `kind` is a short fixed name for programs, and `text` is for people."""

    kind: str
    text: str


@dataclass
class Evidence:
    """One wrong gradient, in its setting."""

    comparison: Comparison
    measurement: Measurement
    peers: list[Comparison]  # the other wrong gradients of the same sort
    wiring: Wiring | None

    def __post_init__(self) -> None:
        self.replay = self.comparison.replay
        self.tensor = self.comparison.tensor
        self.hand, self.numeric = self.comparison.hand, self.comparison.numeric
        self.known = self.comparison.measured & ~self.comparison.on_kink
        self.complete = bool(self.known.all())
        self.is_input = self.tensor.parameter is None and not self.tensor.is_wire
        self.ids = [value for value in self.replay.values if is_ids(value)]
        self.hand_is_zero = np.abs(self.hand) <= 1e-12 * self.comparison.largest_hand
        self.numeric_is_zero = np.abs(self.numeric) <= self.comparison.doubt + 1e-12 * (
            self.comparison.largest
        )

    def explained_by(self, predicted: Array, where: Array | None = None) -> bool:
        """Would this mistake give the hand-written numbers? It must account for 99.9% of the error.

        `predicted` is NaN wherever it depends on a numeric value that was not measured.
        """
        used = self.known & ~np.isnan(predicted) & (True if where is None else where)
        hand, numeric = self.hand[used], self.numeric[used]
        error = np.linalg.norm((self.hand - self.numeric)[self.known & ~np.isnan(predicted)])
        size = min(error, np.linalg.norm(hand))
        stretch = np.linalg.norm(hand) / (np.linalg.norm(numeric) or np.inf)
        doubt = np.linalg.norm(self.comparison.doubt[used] + self.comparison.rounding) * stretch
        left_over = np.linalg.norm(hand - predicted[used])
        return bool(size > 0 and left_over <= 1e-3 * size + min(doubt, 0.03 * size))

    def shaped_alike(self, arrays: list[Array]) -> list[Array]:
        return [a for a in arrays if isinstance(a, np.ndarray) and a.shape == self.hand.shape]


def sums_to_zero(array: Array, axis: int, share: float = 1e-4) -> bool:
    return bool(np.abs(array.sum(axis)).max() <= share * np.abs(array).max())


def listed(names: list[str], limit: int = 3) -> str:
    """`a`, `b` and `c`; or `a`, `b`, `c` and 2 more."""
    quoted = [f"`{name}`" for name in names[:limit]]
    quoted += [f"{len(names) - limit} more"] * (len(names) > limit)
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))
