"""Wrong versions of the cross-entropy loss. Each class has one mistake."""

import numpy as np

from numformer.core import Array
from numformer.layers import CrossEntropy


class CrossEntropy1(CrossEntropy):
    """The mean, over targets that are not padding, of -sum(wanted * log softmax(logits))."""

    def forward(self, logits: Array, target_ids: Array) -> float:
        classes, smoothing = logits.shape[-1], self.label_smoothing
        shifted = logits - logits.max(axis=-1, keepdims=True)
        self.log_probs = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
        self.one_hot = np.arange(classes) == target_ids[..., None]
        self.wanted = (1 - smoothing) * self.one_hot + smoothing / classes
        self.real = target_ids[..., None] != 0
        return float(-(self.real * self.wanted * self.log_probs).sum() / self.real.sum())

    def backward(self, d_loss: float = 1.0) -> Array:
        d_rows = np.exp(self.log_probs) - self.wanted
        d_logits: Array = d_loss * d_rows / self.real.sum()
        return d_logits


class CrossEntropy2(CrossEntropy):
    """The mean, over targets that are not padding, of -sum(wanted * log softmax(logits))."""

    def forward(self, logits: Array, target_ids: Array) -> float:
        classes, smoothing = logits.shape[-1], self.label_smoothing
        shifted = logits - logits.max(axis=-1, keepdims=True)
        self.log_probs = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
        self.one_hot = np.arange(classes) == target_ids[..., None]
        self.wanted = (1 - smoothing) * self.one_hot + smoothing / classes
        self.real = target_ids[..., None] != 0
        return float(-(self.real * self.wanted * self.log_probs).sum() / self.real.sum())

    def backward(self, d_loss: float = 1.0) -> Array:
        d_rows = np.exp(self.log_probs) - self.one_hot
        d_logits: Array = d_loss * d_rows * self.real / self.real.sum()
        return d_logits


class CrossEntropy3(CrossEntropy):
    """The mean, over targets that are not padding, of -sum(wanted * log softmax(logits))."""

    def forward(self, logits: Array, target_ids: Array) -> float:
        classes, smoothing = logits.shape[-1], self.label_smoothing
        shifted = logits - logits.max(axis=-1, keepdims=True)
        self.log_probs = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
        self.one_hot = np.arange(classes) == target_ids[..., None]
        self.wanted = (1 - smoothing) * self.one_hot + smoothing / classes
        self.real = target_ids[..., None] != 0
        return float(-(self.real * self.wanted * self.log_probs).sum() / self.real.sum())

    def backward(self, d_loss: float = 1.0) -> Array:
        d_rows = np.exp(self.log_probs) - self.wanted
        d_logits: Array = d_loss * d_rows * self.real / self.real.size
        return d_logits


class CrossEntropy4(CrossEntropy):
    """The mean, over targets that are not padding, of -sum(wanted * log softmax(logits))."""

    def forward(self, logits: Array, target_ids: Array) -> float:
        classes, smoothing = logits.shape[-1], self.label_smoothing
        shifted = logits - logits.max(axis=-1, keepdims=True)
        self.log_probs = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
        self.one_hot = np.arange(classes) == target_ids[..., None]
        self.wanted = (1 - smoothing) * self.one_hot + smoothing / classes
        self.real = target_ids[..., None] != 0
        return float(-(self.real * self.wanted * self.log_probs).sum() / self.real.sum())

    def backward(self, d_loss: float = 1.0) -> Array:
        d_rows = self.wanted - np.exp(self.log_probs)
        d_logits: Array = d_loss * d_rows * self.real / self.real.sum()
        return d_logits


class CrossEntropy5(CrossEntropy):
    """The mean, over targets that are not padding, of -sum(wanted * log softmax(logits))."""

    def forward(self, logits: Array, target_ids: Array) -> float:
        classes, smoothing = logits.shape[-1], self.label_smoothing
        shifted = logits - logits.max(axis=-1, keepdims=True)
        self.log_probs = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
        self.one_hot = np.arange(classes) == target_ids[..., None]
        self.wanted = (1 - smoothing) * self.one_hot + smoothing / classes
        self.real = target_ids[..., None] != 0
        return float(-(self.real * self.wanted * self.log_probs).sum() / self.real.sum())

    def backward(self, d_loss: float = 1.0) -> Array:
        d_rows = np.exp(self.log_probs) - self.wanted
        d_logits: Array = d_loss * d_rows / (self.real * self.real.sum())
        return d_logits
