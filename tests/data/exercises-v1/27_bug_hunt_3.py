"""bug_hunt_3 (chapter 12)

This layer runs, but it has one mistake. Find it, and mend it where it stands.

The class inherits its Parameters, children and settings from the library's layer, and has
the same shapes. Read the code first and make a guess. Then run the check, which shows what
the gradient checker makes of it. forward must go on giving the same values.

Read:   tutorials/12-debugging.md, in the numformer repository
Check:  numformer exercises check bug_hunt_3
Stuck:  numformer exercises hint bug_hunt_3
Ticket: de86ee69 (this hunt was dealt to your id)
"""

import math

import numpy as np

from numformer.layers import ScaledDotProductAttention


def transpose(x):
    """Transpose each matrix in a stack: (..., m, n) -> (..., n, m)."""
    return x.swapaxes(-1, -2)


class Suspect(ScaledDotProductAttention):
    """softmax(query @ key.T / sqrt(d)) @ value."""

    def forward(self, query, key, value, *, hide=None):
        scale = 1 / math.sqrt(query.shape[-1])
        self.weights = self.softmax.forward(query @ transpose(key) * scale, hide=hide)
        self.remember(query, key, value, self.weights)
        out = self.weights @ value
        return out

    def backward(self, d_out):
        query, key, value, weights = self.recall()
        d_value = transpose(weights) @ d_out
        d_scores = self.softmax.backward(d_out @ transpose(value)) / math.sqrt(query.shape[-1])
        d_query = d_scores @ key
        d_key = transpose(d_scores) @ query
        return d_query, d_key, d_value
