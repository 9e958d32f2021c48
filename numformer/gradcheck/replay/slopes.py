"""A quick, rough look at a gradient: enough to tell whose it is, and how backward is called."""

from typing import Any

import numpy as np

from numformer.core import Array
from numformer.gradcheck.replay.calling import random_upstream
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Tensor
from numformer.support.arguments import is_numbers, leaves, rebuild

MATCH = 0.01  # the distance below which an array is taken to be a tensor's gradient


class Slopes:
    """The true gradient of each tensor, as seen along eight random directions."""

    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self.known: dict[tuple[Tensor, bytes], tuple[Array, Array]] = {}

    def _along(self, tensor: Tensor, direction: Array | float) -> float:
        step = 1e-4 * min(float(np.median(np.abs(tensor.value))) or 1, 1)
        ahead, behind = (self.replay.output_at(tensor, ..., h * direction) for h in (step, -step))
        return float(np.nan_to_num(ahead - behind) @ self.replay.flat_upstream / (2 * step))

    def total(self, tensor: Tensor) -> float:
        """The sum of the true gradient's elements."""
        return self._along(tensor, 1.0)

    def both(self, tensor: Tensor, gradient: Any) -> tuple[Array, Array]:
        """The slopes that `gradient` claims, and the true ones."""
        key = tensor, self.replay.flat_upstream.tobytes()
        if key not in self.known:
            # The same for all tensors of a shape, so that their fits can be compared.
            directions = np.random.default_rng(8).standard_normal((8, *tensor.value.shape))
            slopes = np.array([self._along(tensor, direction) for direction in directions])
            self.known[key] = directions.reshape(8, -1), slopes
        directions, slopes = self.known[key]
        fits = is_numbers(gradient) and np.size(gradient) == tensor.value.size
        return np.nan_to_num(directions @ np.ravel(gradient)) if fits else 0 * slopes, slopes

    def distance(self, tensor: Tensor, gradient: Any) -> float:
        """From 0 for the true gradient to 1."""
        claimed, true = self.both(tensor, gradient)
        size = np.linalg.norm(claimed) + np.linalg.norm(true)
        return float(np.linalg.norm(claimed - true) / size) if size else 0.0

    def unlikeness(self, tensor: Tensor, gradient: Any) -> float:
        """Like `distance`, but a wrong factor or sign counts for little."""
        claimed, true = self.both(tensor, gradient)
        cosine = claimed @ true / (np.linalg.norm(claimed) * np.linalg.norm(true) or 1)
        return float(1 - abs(cosine) + self.distance(tensor, gradient) / 100)


def is_linear(replay: Replay, rng: np.random.Generator, only: Tensor | None = None) -> bool:
    """Is backward of a sum the sum of the backwards? It is for every true gradient."""
    if not replay.arguments:
        return True
    whole = leaves(replay.arguments)
    some = [random_upstream(leaf, rng) for leaf in whole]
    rest = [None if a is None else a - b for a, b in zip(whole, some, strict=True)]
    total, one, other = (
        replay.run(arguments=rebuild(replay.arguments, iter(items))).gradients
        for items in (whole, some, rest)
    )
    tensors = [only] if only else list(total)
    size = max(np.abs(total[tensor]).max(initial=0) for tensor in tensors)
    return all(np.allclose(one[t] + other[t], total[t], 1e-4, 1e-5 * size, True) for t in tensors)
