"""Figures, colours and saving. matplotlib is slow to import, so that waits until one draws."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from numformer.support.errors import InputError
from numformer.support.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, VERMILION = "#0072B2", "#D55E00"


def new_figure(width: float, height: float) -> Figure:
    """A figure that pyplot or a notebook will show, if one is in use. No screen is needed."""
    if "matplotlib.pyplot" in sys.modules or "ipykernel" in sys.modules:
        import matplotlib.pyplot as plt

        return plt.figure(figsize=(width, height), layout="compressed")
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="compressed")


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    return new_figure(width, height).add_subplot() if ax is None else ax


def save(drawing: Any, file: str | PathLike[str] | BinaryIO) -> None:
    """Write what a function of this module returned to a picture file, and close its figure."""
    figure = drawing.figure.figure  # twice, in case the Axes belong to a subfigure
    kind = "png"
    if isinstance(file, str | PathLike):
        kind = Path(file).suffix[1:].lower() or kind
        if kind not in figure.canvas.get_supported_filetypes():
            raise InputError(f"cannot draw a .{kind} file; use .png, .svg or .pdf")
        Path(file).parent.mkdir(parents=True, exist_ok=True)
    opened = atomic_write(Path(file)) if isinstance(file, str | PathLike) else nullcontext(file)
    with opened as stream:
        figure.savefig(stream, format=kind, dpi=110)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(figure)
