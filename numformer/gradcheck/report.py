"""The result of a check."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from numformer.core import Array
from numformer.gradcheck import render
from numformer.gradcheck.compare import Row, first_largest

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Diagnosis:
    """A likely cause: `kind` is a short fixed name for programs, and `text` is for people."""

    kind: str
    text: str


@dataclass(frozen=True, repr=False)
class Report:
    """What a gradient check found. Print it, or leave it as the last line of a notebook cell."""

    name: str
    passed: bool
    rows: tuple[Row, ...] = ()
    problems: tuple[str, ...] = ()  # failures that belong to no row, such as an exception
    location: str | None = None  # in a layer with children: a sentence on where the mistake is
    culprits: tuple[str, ...] = ()  # the dotted paths of the innermost wrong children
    diagnoses: tuple[Diagnosis, ...] = ()
    notes: tuple[str, ...] = ()  # what this check could not see
    _sweep: Callable[[str], tuple[Array, Array]] | None = field(default=None, compare=False)

    @property
    def error(self) -> float:
        """The largest error of any row that has one."""
        return max((row.error for row in self.rows if not math.isnan(row.error)), default=0.0)

    def __bool__(self) -> bool:
        return self.passed  # or `assert check_gradients(...)` could never fail

    def __str__(self) -> str:
        return render.as_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return render.as_html(self)

    def plot(self, name: str | None = None) -> Figure:
        """Draw hand-written, numeric and their difference, for the named row or the worst."""
        from numformer.gradcheck import plots

        return plots.side_by_side(self._row(name))

    def plot_steps(self, name: str | None = None) -> Figure:
        """Draw error against step size. A right gradient makes a V, a wrong one a flat line."""
        from numformer.gradcheck import plots

        row = self._row(name)
        assert self._sweep is not None
        return plots.error_against_step(row.name, *self._sweep(row.name))

    def _row(self, name: str | None) -> Row:
        rows = [row for row in self.rows if name in (None, row.name)]
        if not self.rows:
            raise ValueError(
                f"no gradient of {self.name} was measured, so there is nothing to draw"
            )
        if not rows:
            names = ", ".join(row.name for row in self.rows)
            raise ValueError(f"there is no row called {name!r}; choose from {names}")
        rows = [row for row in rows if not row.passed] or rows
        rows = [row for row in rows if row.verdict != "zero"] or rows
        return rows[first_largest(np.array([row.error for row in rows]))]
