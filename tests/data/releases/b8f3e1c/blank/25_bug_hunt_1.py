"""bug_hunt_1 (chapter 12)

This layer runs, but it has one mistake. Find it, and mend it where it stands.

The class inherits its Parameters, children and settings from the library's layer, and has
the same shapes. Read the code first and make a guess. Then run the check, which shows what
the gradient checker makes of it. forward must go on giving the same values.

Read:   tutorials/12-debugging.md, in the numformer repository
Check:  numformer exercises check bug_hunt_1
Stuck:  numformer exercises hint bug_hunt_1
Ticket: e47b5e72 (this hunt was dealt to your id)
"""

import numpy as np

from numformer.layers import ReLU


class Suspect(ReLU):
    """y = max(x, 0)."""

    def forward(self, x):
        self.x = x
        y = np.maximum(x, 0)
        return y

    def backward(self, d_y):
        d_x = (self.x > 0).astype(d_y.dtype)
        return d_x
