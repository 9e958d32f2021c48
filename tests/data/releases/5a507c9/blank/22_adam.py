"""adam (chapter 10)

Write Adam's update of one Parameter. The base class's step() calls it for each of them.

    self.state[parameter]   a list of two arrays of the Parameter's shape, zeros at first:
                            the running means of the gradient and of its square
    self.steps              1 during the first step, then 2, and so on
    self.betas              how much of each old mean is kept: (beta1, beta2)

Update both means, correct them for having begun at zero, and change parameter.value by the
formula below. Leave parameter.grad alone. Read self.lr each time, as a schedule changes it.

Read:   tutorials/10-training.md, in the numformer repository
Check:  numformer exercises check adam
Stuck:  numformer exercises hint adam
"""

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
        raise NotImplementedError  # replace this line
