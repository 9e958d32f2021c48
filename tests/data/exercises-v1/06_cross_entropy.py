"""cross_entropy (chapter 4)

Write the loss, from raw scores to one number.

    logits       (..., V)   scores, before any softmax
    target_ids   (...)      integers; PAD_ID marks padding, which does not count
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
    target, plus s / V on every class.
    """

    def __init__(self, label_smoothing=0.0):
        self.label_smoothing = float(label_smoothing)

    def forward(self, logits, target_ids):
        s, classes = self.label_smoothing, logits.shape[-1]
        z = logits - logits.max(-1, keepdims=True)
        log_p = z - np.log(np.exp(z).sum(-1, keepdims=True))
        wanted = (1 - s) * (np.arange(classes) == target_ids[..., None]) + s / classes
        real = (target_ids != PAD_ID)[..., None]
        n = max(int(real.sum()), 1)
        self.d = ((np.exp(log_p) - wanted) * real / n).astype(logits.dtype)
        return -(wanted * log_p * real).sum() / n

    def backward(self, d_loss=1.0):
        return self.d * d_loss, None
