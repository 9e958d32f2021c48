"""The two pictures of a report. This file is imported only when one is asked for."""

import io

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from numformer.core import Array
from numformer.gradcheck.measure.arrays import RELATIVE
from numformer.gradcheck.measure.comparison import Row

_MOST_ROWS = 64


class _Picture(Figure):
    """A figure that shows itself in a notebook, without pyplot and its global state."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def side_by_side(row: Row) -> Figure:
    """Three heat maps. Leading axes are stacked, and unmeasured elements are grey."""
    hand = np.full(row.shape, np.nan) if row.hand_written is None else row.hand_written
    difference = hand - row.numeric if hand.shape == row.shape else np.full(row.shape, np.nan)
    panels = {"hand-written": hand, "numeric": row.numeric, "difference": difference}
    # A table of thousands of rows is cut down to those around the worst element.
    worst = row.worst or ()
    worst_row = np.ravel_multi_index(worst[:-1], row.shape[:-1]) if len(worst) > 1 else 0
    top = max(0, min(int(worst_row) - _MOST_ROWS // 2, len(_as_matrix(row.numeric)) - _MOST_ROWS))
    shared = _largest(hand, row.numeric)
    colours = colormaps["RdBu_r"].with_extremes(bad="0.75")

    figure = _Picture(figsize=(10, 3.6), layout="constrained")
    for axes, (title, array) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        start = top if array.shape == row.shape else 0
        matrix = _as_matrix(array)[start : start + _MOST_ROWS]
        # On a scale of its own, the rounding noise of a right gradient would look like a mistake.
        limit = _largest(array) if array is difference and not row.passed else shared
        extent = (-0.5, matrix.shape[1] - 0.5, start + len(matrix) - 0.5, start - 0.5)
        image = axes.imshow(
            matrix,
            colours,
            vmin=-limit,
            vmax=limit,
            aspect="auto",
            extent=extent,
            interpolation="none",
        )
        axes.set(title=title, xlabel="last axis")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        figure.colorbar(image, ax=axes)
    figure.axes[0].set_ylabel("other axes, stacked")
    grey = " (grey: not measured, or not a number)" if np.isnan(difference).any() else ""
    figure.suptitle(f"Gradient of {row.name} {row.shape}: {row.verdict}{grey}", parse_math=False)
    return figure


def error_against_step(name: str, steps: Array, errors: Array) -> Figure:
    figure = _Picture(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.loglog(steps, np.maximum(np.nan_to_num(errors), 1e-16), marker=".", label="measured")
    axes.axhline(RELATIVE, color="0.5", linestyle="--", label="tolerance")
    axes.set(
        xlabel="step size (rounding spoils short steps, curvature long ones)",
        ylabel="relative error along a random direction",
        ylim=(1e-16, 10),
    )
    axes.set_title(f"Gradient of {name}", parse_math=False)
    axes.legend(loc="lower left")
    axes.grid(alpha=0.3)
    return figure


def _as_matrix(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1] if array.ndim else 1)


def _largest(*arrays: Array) -> float:
    return max(float(np.abs(a[np.isfinite(a)]).max(initial=0)) for a in arrays) or 1.0
