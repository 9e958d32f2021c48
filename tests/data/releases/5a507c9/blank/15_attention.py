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
        raise NotImplementedError  # replace this line

    def backward(self, d_out):
        raise NotImplementedError  # replace this line
