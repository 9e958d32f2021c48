"""adam: our solution."""

import math

import numpy as np

from numformer.optim import Optimizer


class Adam(Optimizer):
    """Move each weight by about `lr`, whatever the size of its gradient.

    value -= lr * (mean / (sqrt(mean_square) + eps) + weight_decay * value), where both means are
    running averages of the gradient. The default betas and eps are the Transformer paper's.
    """

    def __init__(self, parameters, lr=0.001, betas=(0.9, 0.98), eps=1e-09, weight_decay=0.0):
        if not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be at least 0 and below 1, not {betas!r}")
        super().__init__(parameters, lr, buffers=2)
        self.betas = betas
        self.eps = eps
        self.weight_decay = weight_decay

    def update(self, parameter):
        mean, mean_square = self.state[parameter]
        beta1, beta2 = self.betas
        mean *= beta1
        mean += (1 - beta1) * parameter.grad
        mean_square *= beta2
        mean_square += (1 - beta2) * np.square(parameter.grad)

        # Both averages began at zero, so they are too small by these factors, which tend to 1.
        mean_bias = 1 - beta1**self.steps
        root_bias = math.sqrt(1 - beta2**self.steps)
        # The formula above, with the corrections moved onto scalars to save passes over memory.
        change = mean / (np.sqrt(mean_square) + self.eps * root_bias)
        change *= self.lr * root_bias / mean_bias
        if self.weight_decay and parameter not in self.undecayed:
            parameter.value *= 1 - self.lr * self.weight_decay
        parameter.value -= change
