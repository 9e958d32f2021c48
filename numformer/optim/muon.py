"""Muon (Jordan and others, 2024): momentum, with every direction of a matrix moved equally."""

import math
from collections.abc import Iterable

import numpy as np

from numformer.core import Array, Parameter
from numformer.optim.adam import Adam


class Muon(Adam):
    """Muon for `matrices`, the weights of the Linear layers, and Adam for all other parameters.

    A weight matrix's gradient is dominated by a few directions. Muon evens them out, so that
    the faint directions are learned as quickly as the loud ones.
    """

    def __init__(
        self,
        parameters: Iterable[Parameter],
        matrices: Iterable[Parameter],
        lr: float = 1e-3,
        momentum: float = 0.95,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters, lr, weight_decay=weight_decay)
        self.momentum = momentum
        self.matrices = set(matrices)
        for matrix in self.matrices:
            if matrix.value.ndim != 2 or matrix not in self.state:
                raise ValueError(f"matrices must be 2-D and among the parameters; {matrix} is not")
            del self.state[matrix][1:]  # one buffer, where Adam needs two

    def update(self, parameter: Parameter) -> None:
        if parameter not in self.matrices:
            super().update(parameter)
            return
        (velocity,) = self.state[parameter]
        velocity *= self.momentum
        velocity += parameter.grad
        direction = orthogonalize(parameter.grad + self.momentum * velocity)  # Nesterov's form
        # This scale makes the step about as large as Adam's, so one learning rate serves both.
        scale = 0.2 * math.sqrt(max(direction.shape))
        parameter.value *= 1 - self.lr * self.weight_decay
        parameter.value -= self.lr * scale * direction


def orthogonalize(matrix: Array) -> Array:
    """Bring all singular values close to 1 and keep the singular vectors, without an SVD."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T  # x @ x.T below should be the smaller square
    x: Array = matrix / (float(np.linalg.norm(matrix)) + 1e-12)  # no singular value is above 1
    for _ in range(5):
        # Newton-Schulz: turns each singular value s into 3.4445 s - 4.7750 s^3 + 2.0315 s^5.
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * (gram @ gram) - 4.7750 * gram) @ x
    return x
