"""A quick, rough look at a gradient: enough to suggest whose it is, or how backward is called."""

from typing import Any

import numpy as np

from numformer.core import Array
from numformer.gradcheck.replay.calling import random_upstream
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Tensor, has_shape_of
from numformer.support.arguments import leaves, rebuild


def slopes(replay: Replay, tensor: Tensor) -> tuple[Array, Array]:
    """Four random directions, (4, size), and the true slope of the loss along each."""
    directions = np.random.default_rng(8).standard_normal((4, *tensor.value.shape))
    step = 1e-5 * min(float(np.median(np.abs(tensor.value))) or 1, 1)
    ends = [[replay.output_at(tensor, ..., h * d) for d in directions] for h in (step, -step)]
    change = np.nan_to_num(np.subtract(ends[0], ends[1])) @ replay.flat_upstream
    return directions.reshape(4, -1), change / (2 * step)


def is_gradient_of(replay: Replay, tensor: Tensor, offer: Any) -> bool:
    if not has_shape_of(offer, tensor.value):
        return False
    directions, true = slopes(replay, tensor)
    return bool(np.linalg.norm(directions @ np.ravel(offer) - true) < 1e-3 * np.linalg.norm(true))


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
