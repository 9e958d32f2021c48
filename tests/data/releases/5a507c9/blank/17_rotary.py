"""rotary (chapter 8)

A challenge: derive this layer from its formula alone. Chapter 15 has the working.

Rotary positions turn queries and keys instead of adding to them, so that their dot product
depends only on how far apart two tokens are. For the token at position p, columns 2i and
2i + 1 are a point in a plane, which is turned by the angle a = p / base ** (2i / d):

    y[2i]     = x[2i] * cos(a) - x[2i + 1] * sin(a)
    y[2i + 1] = x[2i] * sin(a) + x[2i + 1] * cos(a)

    x, y, d_y, d_x   (..., T, d), where d is even

The first of the T tokens stands at position `start`.

Read:   tutorials/08-multi-head.md, in the numformer repository
Check:  numformer exercises check rotary
Stuck:  numformer exercises hint rotary
"""

import numpy as np

from numformer import Layer


class RotaryPositions(Layer):
    """Turn each pair of columns of (..., T, d) by an angle that grows with the position."""

    def __init__(self, base=10000.0):
        self.base = base

    def forward(self, x, *, start=0):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
