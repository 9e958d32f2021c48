"""Muon (Jordan and others, 2024): momentum, with every direction of a matrix moved equally."""

import math
from collections.abc import Iterable

import numpy as np

from numformer.core import Array, Parameter
from numformer.optim.adam import Adam
from numformer.support.checks import check_sizes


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
        *,
        newton_schulz_steps: int = 5,
    ) -> None:
        check_sizes(newton_schulz_steps=newton_schulz_steps)
        super().__init__(parameters, lr, weight_decay=weight_decay)
        self.momentum = momentum
        self.newton_schulz_steps = newton_schulz_steps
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
        ahead = parameter.grad + self.momentum * velocity  # Nesterov's form
        direction = orthogonalize(ahead, self.newton_schulz_steps)
        # This scale makes the step about as large as Adam's, so one learning rate serves both.
        scale = 0.2 * math.sqrt(max(direction.shape))
        if parameter not in self.undecayed:
            parameter.value *= 1 - self.lr * self.weight_decay
        parameter.value -= self.lr * scale * direction


def orthogonalize(matrix: Array, steps: int = 5) -> Array:
    """Bring the singular values close to 1 and keep the singular vectors, without an SVD.

    A small one grows 3.4 times in each step, so with fewer steps the faintest stay faint.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T, steps).T  # x @ x.T below should be the smaller square
    x = matrix / (float(np.linalg.norm(matrix)) + 1e-12)  # no singular value is above 1
    for _ in range(steps):
        # Newton-Schulz: turns each singular value s into 3.4445 s - 4.7750 s^3 + 2.0315 s^5.
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * (gram @ gram) - 4.7750 * gram) @ x
    return x
