"""Stochastic gradient descent."""

from collections.abc import Iterable

from numformer.core import Parameter
from numformer.optim.optimizer import Optimizer


class SGD(Optimizer):
    """Step against the gradient. With momentum, against a fading sum of all gradients so far."""

    def __init__(
        self,
        parameters: Iterable[Parameter],
        lr: float,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters, lr, buffers=1)
        self.momentum = momentum
        self.weight_decay = weight_decay

    def update(self, parameter: Parameter) -> None:
        (velocity,) = self.state[parameter]
        velocity *= self.momentum
        velocity += parameter.grad
        if parameter not in self.undecayed:
            parameter.value *= 1 - self.lr * self.weight_decay
        parameter.value -= self.lr * velocity
