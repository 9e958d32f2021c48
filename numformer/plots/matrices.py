"""Pictures of matrices: positions, masks and attention."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING
from unicodedata import east_asian_width

import numpy as np

from numformer.core import Array
from numformer.plots._canvas import BLUE, axes_or_new, new_figure
from numformer.plots._labels import label_style, legible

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

    hide = np.asarray(hide)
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
    ax = _matrix_axes(np.asarray(weights), query_tokens, key_tokens, ax)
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
    first_layer: int = 1,
    ax: Array | None = None,
) -> Figure:
    """One (H, Q, K) array for each layer, drawn with a row per layer and a column per head.

    `ax`, if given, is an array of Axes with one for each map.
    """
    if np.ndim(layers[0]) != 3:
        raise ValueError(
            f"each layer must be (heads, queries, keys), not {np.shape(layers[0])}; "
            "pick one sentence of a batch with [weights[0] for weights in layers]"
        )
    heads, queries, keys = np.shape(layers[0])
    labelled = range(len(layers) - 1, -1, -6)  # the rows with labels below, so that none is far
    if ax is None:
        width, height = (min(max(0.19 * n, 1.3), _MAX_PANEL_INCHES) for n in (keys, queries))
        new = new_figure(
            max(heads * (width + 0.1) + 1.3 + _room_for(query_tokens), 0.11 * len(title)),
            len(layers) * (height + 0.35) + 0.7 + len(labelled) * _room_for(key_tokens),
        )
        ax = new.subplots(len(layers), heads, squeeze=False)
    panels = np.reshape(ax, (len(layers), heads))
    title, *_ = legible([title, *_labels(query_tokens, queries), *_labels(key_tokens, keys)])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "no installed font")  # the line above has said so, once
        for (layer, head), panel in np.ndenumerate(panels):
            attention(layers[layer][head], query_tokens, key_tokens, ax=panel)
            panel.set_title(f"layer {first_layer + layer}, head {head + 1}", fontsize=10)
            panel.tick_params(labelleft=head == 0, labelbottom=layer in labelled)
    figure: Figure = panels[0, 0].figure
    shrink = min(0.6, 3 / len(layers))
    figure.colorbar(panels[0, 0].images[0], ax=panels, shrink=shrink, label="attention weight")
    if title:
        figure.suptitle(title, **label_style([title]))
    return figure


def _matrix_axes(
    matrix: Array, rows: Sequence[str] | None, columns: Sequence[str] | None, ax: Axes | None
) -> Axes:
    from matplotlib.ticker import MaxNLocator

    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(
            f"this draws one (queries, keys) matrix, not the shape {matrix.shape}; "
            "pick one sentence and head, as in array[0, 0]"
        )
    row_labels, column_labels = _labels(rows, matrix.shape[0]), _labels(columns, matrix.shape[1])
    height, width = (min(max(0.3 * n, 1), _MAX_PANEL_INCHES) for n in matrix.shape)
    ax = axes_or_new(ax, width + 2.2 + _room_for(rows), height + 1.1 + _room_for(columns))
    style, both = label_style(row_labels + column_labels), legible(row_labels + column_labels)
    row_labels, column_labels = both[: len(row_labels)], both[len(row_labels) :]
    for axis, labels in [(ax.yaxis, row_labels), (ax.xaxis, column_labels)]:
        if labels:
            points = min(9, 60 * _MAX_PANEL_INCHES / len(labels))
            axis.set_ticks(range(len(labels)), labels, fontsize=points, **style)
        else:
            axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    for text in ax.get_xticklabels() if column_labels else []:
        text.set_rotation(90 if len(text.get_text()) > 1 else 0)
    return ax


def _labels(tokens: Sequence[str] | None, size: int) -> list[str]:
    if tokens is None:
        return []
    if len(tokens) != size:
        raise ValueError(f"{len(tokens)} tokens cannot label an axis of size {size}")
    return [str(token).replace("\n", "\\n").strip() or "\u2423" for token in tokens]  # made visible


def _room_for(tokens: Sequence[str] | None) -> float:
    """About how many inches the longest label takes. A Chinese character is two letters wide."""
    texts = [] if tokens is None else map(str, tokens)
    widths = (sum(1 + (east_asian_width(c) in "WF") for c in text) for text in texts)
    return 0.08 * max(widths, default=2)
