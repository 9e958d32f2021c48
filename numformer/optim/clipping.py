"""Gradient clipping: one unlucky batch should not throw the weights far away."""

import math
from collections.abc import Iterable

import numpy as np

from numformer.core import Parameter


def clip_gradients(parameters: Iterable[Parameter], max_norm: float) -> float:
    """Shrink all gradients by one factor, so that together their length is at most `max_norm`.

    Returns the length that they had before.
    """
    if not max_norm > 0:
        raise ValueError(f"max_norm must be above 0, not {max_norm!r}")
    gradients = [parameter.grad for parameter in dict.fromkeys(parameters)]
    norm = math.sqrt(sum(float(np.vdot(gradient, gradient)) for gradient in gradients))
    if max_norm < norm < math.inf:
        for gradient in gradients:
            gradient *= max_norm / norm
    return norm
