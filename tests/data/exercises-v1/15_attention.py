"""attention (chapter 7)

Let each query take a weighted average of the values.

    query        (..., Q, d)
    key, value   (..., K, d)
    hide         None, or a mask for self.softmax.forward(scores, hide=hide)
    the output   (..., Q, d)

Store the softmax's output, (..., Q, K), in self.weights, where the pictures look for it. Then
pass it through self.dropout before it meets the values.

backward returns three gradients: (d_query, d_key, d_value).

Read:   tutorials/07-attention.md, in the numformer repository
Check:  numformer exercises check attention
Stuck:  numformer exercises hint attention
"""

import math

import numpy as np

from numformer import Layer
from numformer.layers import Dropout, Softmax


class ScaledDotProductAttention(Layer):
    """softmax(query @ key.T / sqrt(d)) @ value.

    query is (..., Q, d), key and value are (..., K, d), and the output is (..., Q, d).
    The latest forward pass leaves its (..., Q, K) attention weights in `weights`.
    """

    def __init__(self, dropout=0.0, *, rng=None):
        self.softmax = Softmax()
        self.dropout = Dropout(dropout, rng=rng)
        self.weights = None

    def forward(self, query, key, value, *, hide=None):
        self.q, self.k, self.v, self.scale = query, key, value, query.shape[-1] ** -0.5
        scores = (query * self.scale) @ key.swapaxes(-1, -2)
        self.weights = self.softmax.forward(scores, hide=hide)
        self.w = self.dropout.forward(self.weights)
        return self.w @ value

    def backward(self, d_y):
        d_w = self.dropout.backward(d_y @ self.v.swapaxes(-1, -2))
        d_s = self.softmax.backward(d_w) * self.scale
        return [d_s @ self.k, d_s.swapaxes(-1, -2) @ self.q, self.w.swapaxes(-1, -2) @ d_y]
