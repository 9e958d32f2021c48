"""The loss: how surprised the model is by the right next token."""

import numpy as np

from numformer.core import Array, Layer
from numformer.layers.sums import as_rows, row_max, row_mean, row_sum
from numformer.support.checks import check_fractions, check_targets
from numformer.support.special_tokens import PAD_ID


class CrossEntropy(Layer):
    """The mean, over targets that are not padding, of -sum(wanted * log softmax(logits)).

    logits are (..., V) and target_ids (...). With label smoothing s, `wanted` is 1 - s on the
    target, plus s / V on every class.
    """

    def __init__(self, label_smoothing: float = 0.0) -> None:
        check_fractions(label_smoothing=label_smoothing)
        self.label_smoothing = float(label_smoothing)

    def forward(self, logits: Array, target_ids: Array) -> float:
        check_targets(logits, target_ids)
        smoothing = self.label_smoothing
        targets = target_ids.reshape(-1, 1)  # (N, 1)
        real = targets != PAD_ID
        share = real / max(real.sum(), 1)  # (N, 1): each row's weight in the mean

        # log softmax = shifted - log(total), and `wanted` sums to 1, so a row's loss is
        # log(total) - sum(wanted * shifted). No (N, V) array of logarithms is needed.
        shifted = as_rows(logits - row_max(logits))  # (N, V)
        at_target = np.take_along_axis(shifted, targets, axis=1)  # (N, 1)
        wanted_score = (1 - smoothing) * at_target + smoothing * row_mean(shifted)
        exps = np.exp(shifted, out=shifted)
        total = row_sum(exps)  # (N, 1)
        self.remember(exps, total, targets, share, logits.shape)
        return float(np.sum(share * (np.log(total) - wanted_score)))

    def backward(self, d_loss: float = 1.0) -> Array:
        exps, total, targets, share, shape = self.recall()
        smoothing = self.label_smoothing
        d_row = (d_loss * share).astype(exps.dtype)  # (N, 1), and 0 for padding
        # d_logits = d_row * (softmax - wanted), one term at a time.
        d_logits: Array = exps * (d_row / total)  # (N, V)
        d_logits -= d_row * (smoothing / shape[-1])
        d_logits[np.arange(len(targets))[:, None], targets] -= d_row * (1 - smoothing)
        return d_logits.reshape(shape)
