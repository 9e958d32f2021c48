"""The cross-entropy loss: minus the log probability that the model gave the right token."""

import numpy as np

from numformer.core import Array, Layer, mark_loss
from numformer.layers.sums import as_rows, row_max, row_mean, row_sum
from numformer.support.checks import check_fractions, check_ignore_id, check_targets, check_upstream


class CrossEntropy(Layer):
    """The mean, over targets that are not padding, of -sum(wanted * log softmax(logits)).

    logits are (..., V) and target_ids (...). With label smoothing s, `wanted` is 1 - s on the
    target, plus s / V on every class. Padding has the id `ignore_id`; with None, there is none.
    """

    mixes = "examples"

    def __init__(self, label_smoothing: float = 0.0, *, ignore_id: int | None = None) -> None:
        check_fractions(label_smoothing=label_smoothing)
        check_ignore_id(ignore_id)
        self.label_smoothing = float(label_smoothing)
        self.ignore_id = ignore_id

    def forward(self, logits: Array, target_ids: Array) -> float:
        check_targets(logits, target_ids, self.ignore_id)
        smoothing = self.label_smoothing
        real = target_ids.reshape(-1, 1) != self.ignore_id  # (N, 1)
        targets = target_ids.reshape(-1, 1) * real  # padding may have an id that is no class
        share = real / max(real.sum(), 1)  # (N, 1): each row's weight in the mean

        # log softmax = shifted - log(total), and `wanted` sums to 1, so a row's loss is
        # log(total) - sum(wanted * shifted). No (N, V) array of logarithms is needed.
        peak = row_max(logits)
        peak[peak == -np.inf] = 0  # as in Softmax, a row may be all hidden
        shifted = as_rows(logits - peak)  # (N, V)
        wanted_score = (1 - smoothing) * np.take_along_axis(shifted, targets, axis=1)  # (N, 1)
        if smoothing:  # or a logit of -inf would give 0 * -inf, which is NaN
            wanted_score += smoothing * row_mean(shifted)
        exps = np.exp(shifted, out=shifted)
        total = np.maximum(row_sum(exps), 1)  # (N, 1)
        self.remember(exps, total, targets, share, logits.shape)
        mark_loss(self, logits)
        return float(np.sum(share * np.where(real, np.log(total) - wanted_score, 0)))

    def backward(self, d_loss: float = 1.0) -> Array:
        exps, total, targets, share, shape = self.recall()
        check_upstream(np.squeeze(d_loss), ())
        smoothing = self.label_smoothing
        d_row = (d_loss * share).astype(exps.dtype)  # (N, 1), and 0 for padding
        # d_logits = d_row * (softmax - wanted), one term at a time.
        d_logits = exps * (d_row / total)  # (N, V)
        d_logits -= d_row * (smoothing / shape[-1])
        d_logits[np.arange(len(targets))[:, None], targets] -= d_row * (1 - smoothing)
        return d_logits.reshape(shape)
