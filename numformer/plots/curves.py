"""Pictures of training: loss, learning rate and the size of the gradients."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from numformer.core import Layer
from numformer.plots._canvas import BLUE, VERMILION, axes_or_new
from numformer.plots._labels import label_style, legible

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def loss_curve(
    losses: ArrayLike, validation: Mapping[int, float] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each step's training loss with its running mean, and validation losses by step."""
    ax = axes_or_new(ax, 7, 4)
    losses = np.asarray(losses, float)
    steps = np.arange(1, len(losses) + 1)
    window = max(1, len(losses) // 100)
    totals = np.convolve(losses, np.ones(window))[: len(losses)] if len(losses) else losses
    ax.plot(steps, losses, color=BLUE, alpha=0.25, linewidth=0.7)
    ax.plot(steps, totals / np.minimum(steps, window), color=BLUE, label="training")
    if validation:
        points = list(validation), list(validation.values())
        ax.plot(*points, "o--", color=VERMILION, markersize=4, label="validation")
    ax.set(xlabel="step", ylabel="loss")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    ax.legend()
    return ax


def learning_rate_curve(
    rates: ArrayLike, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """The learning rate of each step. Drawn again on the same `ax`, it takes a new line style."""
    ax = axes_or_new(ax, 7, 3)
    rates = np.asarray(rates, float)
    colour, style = [(BLUE, "-"), (VERMILION, "--"), ("black", ":")][len(ax.lines) % 3]
    ax.plot(np.arange(1, len(rates) + 1), rates, style, color=colour, label=label)
    ax.set(xlabel="step", ylabel="learning rate")
    ax.grid(alpha=0.3)
    ax.locator_params(axis="x", integer=True, nbins=6)
    for text in ax.legend().get_texts() if label else []:
        text.set(text=legible([text.get_text()])[0], **label_style([text.get_text()]))
    return ax


def gradient_norms(model: Layer, *, depth: int = 3, ax: Axes | None = None) -> Axes:
    """The length of each layer's gradient. Names that share `depth` dotted parts form a layer."""
    squares: dict[str, float] = {}
    for name, parameter in model.named_parameters():
        layer = ".".join(name.split(".")[:-1][:depth]) or name
        squares[layer] = squares.get(layer, 0.0) + float(np.vdot(parameter.grad, parameter.grad))
    if not any(squares.values()):
        raise ValueError("every gradient is zero; call backward first")
    ax = axes_or_new(ax, 7, 1 + 0.28 * len(squares))
    norms = np.sqrt(list(squares.values()))
    drawable = np.isfinite(norms) & (norms > 0)
    # A logarithmic axis has no zero. Fitted tightly, it would make small differences look huge.
    powers = np.log10(norms[drawable]) if drawable.any() else np.zeros(1)
    left, right = 10.0 ** math.floor(powers.min() - 1), 10.0 ** math.ceil(powers.max() + 0.3)
    ends = np.where(drawable, norms, left)
    bars = ax.barh(range(len(norms)), ends - left, left=left, color=BLUE)
    ax.set(xscale="log", xlabel="gradient norm", xlim=(left, right), ylim=(len(norms) - 0.4, -0.6))
    ax.bar_label(bars, [f"{norm:.2g}" for norm in norms], padding=3, fontsize=9)
    ax.set_yticks(range(len(norms)), legible(list(squares)), **label_style(squares))
    ax.set_axisbelow(True)
    ax.grid(axis="x", alpha=0.3)
    return ax
