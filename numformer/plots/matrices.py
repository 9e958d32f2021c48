"""Pictures of matrices: positions, masks and attention."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from numformer.core import Array
from numformer.plots._canvas import BLUE, axes_or_new, new_figure
from numformer.plots._labels import label_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_PANEL_INCHES = 8


def position_table(table: Array, *, ax: Axes | None = None) -> Axes:
    """A (positions, D) table, such as `sinusoidal_table(50, 512)`, as a heat map."""
    ax = axes_or_new(ax, 9, 3.6)
    largest = float(np.abs(table).max())
    image = ax.imshow(table, "RdBu_r", aspect="auto", vmin=-largest, vmax=largest)
    image.set_interpolation("nearest")
    ax.set(xlabel="dimension", ylabel="position")
    ax.figure.colorbar(image, ax=ax)
    return ax


def mask(
    hide: Array,
    query_tokens: Sequence[str] | None = None,
    key_tokens: Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """A (Q, K) mask. Hidden places are dark, and crossed out."""
    from matplotlib.colors import ListedColormap

    ax = _matrix_axes(hide, query_tokens, key_tokens, ax)
    ax.imshow(hide, ListedColormap(["#F2F2F2", BLUE]), vmin=0, vmax=1)
    queries, keys = np.nonzero(hide)
    ax.scatter(keys, queries, marker="x", color="white", linewidths=1)
    ax.set_xticks(np.arange(hide.shape[1] + 1) - 0.5, minor=True)
    ax.set_yticks(np.arange(hide.shape[0] + 1) - 0.5, minor=True)
    ax.tick_params(which="minor", length=0)
    ax.grid(which="minor", color="white")
    ax.set(xlabel="key (\u00d7 is hidden)", ylabel="query")
    return ax


def attention(
    weights: Array,
    query_tokens: Sequence[str] | None = None,
    key_tokens: Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """One (Q, K) map. Each row shows where one query looked, from 0 (white) to 1 (dark)."""
    alone = ax is None
    ax = _matrix_axes(weights, query_tokens, key_tokens, ax)
    image = ax.imshow(weights, "Blues", vmin=0, vmax=1)
    if alone:
        ax.figure.colorbar(image, ax=ax, shrink=0.7, label="attention weight")
    return ax


def attention_grid(
    layers: Sequence[Array],
    query_tokens: Sequence[str] | None = None,
    key_tokens: Sequence[str] | None = None,
    *,
    title: str = "",
    ax: Array | None = None,
) -> Figure:
    """One (H, Q, K) array for each layer, drawn with a row per layer and a column per head.

    `ax`, if given, is an array of Axes with one for each map.
    """
    heads, queries, keys = layers[0].shape
    if ax is None:
        width, height = (min(0.19 * n + 0.3, _MAX_PANEL_INCHES) for n in (keys, queries))
        new = new_figure(max(heads * width + 2, 7), len(layers) * (height + 0.25) + 1.5)
        ax = new.subplots(len(layers), heads, squeeze=False)
    panels = np.reshape(ax, (len(layers), heads))
    for (layer, head), panel in np.ndenumerate(panels):
        attention(layers[layer][head], query_tokens, key_tokens, ax=panel)
        panel.set_title(f"layer {layer + 1}, head {head + 1}", fontsize=10)
        panel.tick_params(labelleft=head == 0, labelbottom=layer == len(layers) - 1)
    figure: Figure = panels[0, 0].figure
    figure.colorbar(panels[0, 0].images[0], ax=panels, shrink=0.6, label="attention weight")
    if title:
        figure.suptitle(title, **label_style([title]))
    return figure


def _matrix_axes(
    matrix: Array, rows: Sequence[str] | None, columns: Sequence[str] | None, ax: Axes | None
) -> Axes:
    if matrix.ndim != 2:
        raise ValueError(f"this draws one (queries, keys) matrix, not the shape {matrix.shape}")
    height, width = (min(0.3 * n, _MAX_PANEL_INCHES) for n in matrix.shape)
    ax = axes_or_new(ax, width + 2.6, height + 1.6)
    style = label_style([*(rows or []), *(columns or [])])
    for axis, tokens, size in [(ax.yaxis, rows, len(matrix)), (ax.xaxis, columns, matrix.shape[1])]:
        if tokens is not None:
            if len(tokens) != size:
                raise ValueError(f"{len(tokens)} tokens cannot label an axis of size {size}")
            labels = [token.strip() or "\u2423" for token in tokens]  # a visible space
            rotation = 90 if axis is ax.xaxis and max(map(len, labels)) > 1 else 0
            points = min(9, 60 * _MAX_PANEL_INCHES / size)
            axis.set_ticks(range(size), labels, rotation=rotation, fontsize=points, **style)
    return ax
