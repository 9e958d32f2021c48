"""Arrays as the page wants them: stacks of matrices with labelled axes, in one block of float32."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from numformer.core import Array

MOST_BYTES = 9_000_000  # a third more in a page, which must stay under 15 MB


class Axis(NamedTuple):
    """Along tokens or classes. The page finds their names under `labels`."""

    labels: str
    chosen: list[int] | None = None  # of a vocabulary, the few ids that are shown


class Crop(NamedTuple):
    features: int
    weights: int  # on each axis of a weight matrix
    heads: int


# The first at which everything fits is taken. Every number that is shown is exact.
_CROPS = [
    *(Crop(features, weights, 64) for features, weights in [(512, 48), (128, 32), (64, 16)]),
    *(Crop(32, 16, heads) for heads in (64, 8, 4)),
    Crop(16, 8, 2),
    Crop(4, 4, 1),
]


@dataclass
class Picture:
    name: str
    role: str  # "input", "inside", "weight" or "output"
    value: Array
    axes: list[Axis | None]
    gradient: Array | None = None
    right: Array | None = None  # the true gradient, where a mistake has spoiled this one
    verdict: tuple[str, ...] | None = None  # how it is spoiled: a label, and what fills its {0}
    told: dict[str, Any] = field(default_factory=dict)  # what the page gets, once it is packed

    def pack(self, crop: Crop, block: "_Block") -> None:
        skipped = self.role != "weight" and self.value.ndim > 1 and len(self.value) == 1  # a batch
        axes = [None, None, *self.axes[skipped:]][-2:]
        self.told |= {
            "name": self.name,
            "role": self.role,
            "shape": self.value.shape,
            "rows": axes[0] and axes[0].labels,
            "columns": axes[1] and axes[1].labels,
            "verdict": self.verdict,
        }
        is_matrix = self.role == "weight" and self.value.ndim > 1 and not any(axes)
        most = crop.weights if is_matrix else crop.features
        rows, columns = (slice(most) if not a else a.chosen or slice(None) for a in axes)
        for kind in ("value", "gradient", "right"):
            array = getattr(self, kind)
            if getattr(array, "shape", None) == self.value.shape:
                stack = array.reshape(-1, *(1, 1, *array.shape[skipped:])[-2:])  # (heads, ...)
                with np.errstate(over="ignore"):
                    part = stack[: crop.heads, rows][:, :, columns].astype("<f4")
                self.told["whole"], self.told["size"] = stack.shape, part.shape
                self.told[kind] = {
                    "start": block.add(part),
                    "peak": float(np.abs(part).max(initial=0, where=np.isfinite(part))),
                    "signed": bool((part < 0).any()),
                }


def packed(pictures: list[Picture]) -> bytes:
    """All the numbers. This also fills in what each picture has `told`."""
    for crop in _CROPS:
        block = _Block()
        for picture in pictures:
            picture.pack(crop, block)
        if block.size <= MOST_BYTES:
            break
    return b"".join(block.starts)


def length_of(array: Any) -> float | None:
    """None for what is no array, or is not finite."""
    if not isinstance(array, np.ndarray):
        return None
    length = math.sqrt(np.vdot(array, array))
    return length if math.isfinite(length) else None


class _Block:
    """One layer's output is the next one's input, so equal arrays are kept once."""

    def __init__(self) -> None:
        self.starts: dict[bytes, int] = {}
        self.size = 0

    def add(self, array: Array) -> int:
        """Where it starts, counted in numbers."""
        raw = array.tobytes()
        if raw not in self.starts:
            self.starts[raw] = self.size // 4
            self.size += len(raw)
        return self.starts[raw]
