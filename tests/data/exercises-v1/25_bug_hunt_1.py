"""bug_hunt_1 (chapter 12)

This layer runs, but it has one mistake. Find it, and mend it where it stands.

The class inherits its Parameters, children and settings from the library's layer, and has
the same shapes. Read the code first and make a guess. Then run the check, which shows what
the gradient checker makes of it. forward must go on giving the same values.

Read:   tutorials/12-debugging.md, in the numformer repository
Check:  numformer exercises check bug_hunt_1
Stuck:  numformer exercises hint bug_hunt_1
Ticket: 1b533960 (this hunt was dealt to your id)
"""

import numpy as np

from numformer import Linear


def as_rows(x):
    """(..., D) -> (N, D), without copying where the memory layout allows."""
    return x.reshape(-1, x.shape[-1])


class Suspect(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x):
        self.x = x
        y = x @ self.weight.value + self.bias.value
        return y

    def backward(self, d_y):
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad += rows.T @ d_rows
        self.bias.grad += d_rows.sum(axis=0)
        d_x = d_y @ self.weight.value.T
        return d_x
