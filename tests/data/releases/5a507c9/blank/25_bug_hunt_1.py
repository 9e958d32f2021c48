"""bug_hunt_1 (chapter 12)

This layer runs, but it has one mistake. Find it, and mend it where it stands.

The class inherits its Parameters, children and settings from the library's layer, and has
the same shapes. forward must go on giving the same values. In practice, the check shows what
the gradient checker makes of the layer. Where the hunt counts for marks, it says only whether
the mistake is still there.

Read:   tutorials/12-debugging.md, in the numformer repository
Check:  numformer exercises check bug_hunt_1
Stuck:  numformer exercises hint bug_hunt_1
"""

import numpy as np

from numformer.layers import Embedding


class Suspect(Embedding):
    """y = weight[ids] * scale."""

    def forward(self, ids):
        self.ids = ids
        y = self.weight.value[ids] * self.scale
        return y

    def backward(self, d_y):
        self.weight.grad[self.ids] += d_y * self.scale
