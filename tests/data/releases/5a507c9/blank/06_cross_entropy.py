"""cross_entropy (chapter 4)

Write the loss, from raw scores to one number.

    logits       (..., V)   scores, before any softmax
    target_ids   (...)      integers; self.ignore_id marks padding, which does not count
    the loss     a float    the mean over real targets, or 0 if there are none

backward returns d_logits, of the shape of logits, times d_loss (which is 1 in training).
The ids have no gradient. Logits such as 10,000 must work.

Read:   tutorials/04-softmax-and-loss.md, in the numformer repository
Check:  numformer exercises check cross_entropy
Stuck:  numformer exercises hint cross_entropy
"""

import numpy as np

from numformer import Layer

PAD_ID = 0


class CrossEntropy(Layer):
    """The mean, over targets that are not padding, of -sum(wanted * log softmax(logits)).

    logits are (..., V) and target_ids (...). With label smoothing s, `wanted` is 1 - s on the
    target, plus s / V on every class. Padding has the id `ignore_id`; with None, there is none.
    """

    def __init__(self, label_smoothing=0.0, *, ignore_id=PAD_ID):
        self.label_smoothing = float(label_smoothing)
        self.ignore_id = ignore_id

    def forward(self, logits, target_ids):
        raise NotImplementedError  # replace this line

    def backward(self, d_loss=1.0):
        raise NotImplementedError  # replace this line
