"""Starters that were once handed out, and have since changed with the library's source.

A student's untouched copy of one must never be taken for an attempt.
"""

EARLIER_STARTERS = {
    "cross_entropy": [
        '''
import numpy as np

from numformer import Layer

PAD_ID = 0


class CrossEntropy(Layer):
    """The mean, over targets that are not padding, of -sum(wanted * log softmax(logits)).

    logits are (..., V) and target_ids (...). With label smoothing s, `wanted` is 1 - s on the
    target, plus s / V on every class.
    """

    def __init__(self, label_smoothing=0.0):
        self.label_smoothing = float(label_smoothing)

    def forward(self, logits, target_ids):
        raise NotImplementedError  # replace this line

    def backward(self, d_loss=1.0):
        raise NotImplementedError  # replace this line
''',
    ],
}
