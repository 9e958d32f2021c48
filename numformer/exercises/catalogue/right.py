"""Right layers, written as a student would write them. Each wrong layer is one of these, edited."""

import math
from typing import Any

import numpy as np

from numformer.core import Array, Layer
from numformer.layers import (
    AnswerLogProbability,
    ClippedPolicyLoss,
    CrossEntropy,
    DeltaRuleLoop,
    DPOLoss,
    Dropout,
    Embedding,
    FeedForward,
    LayerNorm,
    LearnedPositions,
    Linear,
    MixtureOfExperts,
    MultiHeadAttention,
    PostNorm,
    PreNorm,
    ReLU,
    ScaledDotProductAttention,
    SelfAttention,
    Softmax,
    merge_heads,
    split_heads,
)
from numformer.layers.attention import transpose
from numformer.layers.sums import as_rows, column_sum, row_mean
from numformer.model import Decoder


class Linear0(Linear):
    """y = x @ weight + bias, for x of shape (B, T, D)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        return x @ self.weight.value + self.bias.value

    def backward(self, d_y: Array) -> Array:
        rows, d_rows = as_rows(self.x), as_rows(d_y)
        self.weight.grad += rows.T @ d_rows
        self.bias.grad += d_rows.sum(axis=0)
        return d_y @ self.weight.value.T


class Embedding0(Embedding):
    """y = weight[ids] * scale."""

    def forward(self, ids: Array) -> Array:
        self.ids = ids
        return self.weight.value[ids] * self.scale

    def backward(self, d_y: Array) -> None:
        np.add.at(self.weight.grad, self.ids, d_y * self.scale)


class Positions0(LearnedPositions):
    """Add a trained vector for each position to (B, T, D)."""

    def forward(self, x: Array, *, start: int = 0) -> Array:
        self.rows = slice(start, start + x.shape[1])
        return x + self.weight.value[self.rows]

    def backward(self, d_y: Array) -> Array:
        self.weight.grad[self.rows] += d_y.sum(axis=0)
        return d_y


class ReLU0(ReLU):
    """y = max(x, 0)."""

    def forward(self, x: Array) -> Array:
        self.x = x
        return np.maximum(x, 0)

    def backward(self, d_y: Array) -> Array:
        return d_y * (self.x > 0)


class Softmax0(Softmax):
    """y = exp(x) / sum(exp(x)) along the last axis."""

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        self.y = super().forward(x, hide=hide)
        return self.y

    def backward(self, d_y: Array) -> Array:
        y = self.y
        return y * (d_y - (d_y * y).sum(axis=-1, keepdims=True))


class Dropout0(Dropout):
    """In training, zero each element with probability `rate` and scale up the others."""

    def forward(self, x: Array) -> Array:
        self.drop = self.rate if self.training else 0.0
        self.keep = self.rng.random(x.shape) >= self.drop
        return x * self.keep / (1 - self.drop)

    def backward(self, d_y: Array) -> Array:
        return d_y * self.keep / (1 - self.drop)


class LayerNorm0(LayerNorm):
    """y = gain * (x - mean) / sqrt(variance + eps) + bias, along the last axis."""

    def forward(self, x: Array) -> Array:
        self.std = np.sqrt(x.var(axis=-1, keepdims=True) + self.eps)
        self.normed = (x - row_mean(x)) / self.std
        return self.normed * self.gain.value + self.bias.value

    def backward(self, d_y: Array) -> Array:
        self.bias.grad += column_sum(d_y)
        self.gain.grad += column_sum(d_y * self.normed)
        d_normed = d_y * self.gain.value
        d_x = d_normed - row_mean(d_normed) - self.normed * row_mean(d_normed * self.normed)
        d_x /= self.std
        return d_x


class Attention0(ScaledDotProductAttention):
    """softmax(query @ key.T / sqrt(d)) @ value."""

    def forward(
        self, query: Array, key: Array, value: Array, *, hide: Array | None = None
    ) -> Array:
        scale = 1 / math.sqrt(query.shape[-1])
        self.weights = self.softmax.forward(query @ transpose(key) * scale, hide=hide)
        self.remember(query, key, value, self.weights, scale)
        return self.weights @ value

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        query, key, value, weights, scale = self.recall()
        d_value = transpose(weights) @ d_out
        d_scores = self.softmax.backward(d_out @ transpose(value)) * scale
        d_query = d_scores @ key
        d_key = transpose(d_scores) @ query
        return d_query, d_key, d_value


class MultiHead0(MultiHeadAttention):
    """Project, attend in H narrow slices at once, join the slices, and project again."""

    def forward(
        self, query: Array, key: Array, value: Array, *, hide: Array | None = None
    ) -> Array:
        q = split_heads(self.query.forward(query), self.num_heads)
        k = split_heads(self.key.forward(key), self.num_heads)
        v = split_heads(self.value.forward(value), self.num_heads)
        return self.output.forward(merge_heads(self.attention.forward(q, k, v, hide=hide)))

    def backward(self, d_out: Array) -> tuple[Array, Array, Array]:
        d_merged = self.output.backward(d_out)
        d_heads = split_heads(d_merged, self.num_heads)
        d_q, d_k, d_v = self.attention.backward(d_heads)
        d_query = self.query.backward(merge_heads(d_q))
        d_key = self.key.backward(merge_heads(d_k))
        d_value = self.value.backward(merge_heads(d_v))
        return d_query, d_key, d_value


class SelfAttention0(SelfAttention):
    """x is query, key and value at once."""

    def forward(self, x: Array, *, hide: Array | None = None) -> Array:
        return self.heads.forward(x, x, x, hide=hide)

    def backward(self, d_out: Array) -> Array:
        d_query, d_key, d_value = self.heads.backward(d_out)
        return d_query + d_key + d_value


class PostNorm0(PostNorm):
    """y = LayerNorm(x + Dropout(sublayer(x)))."""

    def forward(self, x: Array, *context: Array, **options: Any) -> Array:
        branch = self.sublayer.forward(x, *context, **options)
        return self.norm.forward(x + self.dropout.forward(branch))

    def backward(self, d_y: Array) -> Any:
        d_sum = self.norm.backward(d_y)
        return d_sum + self.sublayer.backward(self.dropout.backward(d_sum))


class PreNorm0(PreNorm):
    """y = x + Dropout(sublayer(LayerNorm(x)))."""

    def forward(self, x: Array, *context: Array, **options: Any) -> Array:
        branch = self.sublayer.forward(self.norm.forward(x), *context, **options)
        return x + self.dropout.forward(branch)

    def backward(self, d_y: Array) -> Any:
        d_normed = self.sublayer.backward(self.dropout.backward(d_y))
        return d_y + self.norm.backward(d_normed)


class FeedForward0(FeedForward):
    """Linear, ReLU, Dropout, Linear."""

    def forward(self, x: Array) -> Array:
        hidden = self.dropout.forward(self.relu.forward(self.expand.forward(x)))
        return self.contract.forward(hidden)

    def backward(self, d_y: Array) -> Array:
        d_hidden = self.dropout.backward(self.contract.backward(d_y))
        return self.expand.backward(self.relu.backward(d_hidden))


class CrossEntropy0(CrossEntropy):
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
        return d_loss * d_rows * self.real / self.real.sum()


class Decoder0(Decoder):
    """A stack of decoder layers, which all read the same memory."""

    def forward(
        self,
        x: Array,
        memory: Array,
        *,
        hide: Array | None = None,
        hide_memory: Array | None = None,
    ) -> Array:
        for layer in self.layers:
            x = layer.forward(x, memory, hide=hide, hide_memory=hide_memory)
        return self.norm.forward(x)

    def backward(self, d_out: Array) -> tuple[Array, Array]:
        d_x = self.norm.backward(d_out)
        d_memories = []
        for layer in reversed(self.layers):
            d_x, d_memory = layer.backward(d_x)
            d_memories.append(d_memory)
        return d_x, sum(d_memories[1:], d_memories[0])


class Answer0(AnswerLogProbability):
    """The sum of the log probabilities of the tokens at which `answer`, (B, T), is True.

    The logits, (B, T, V), are the model's for the ids, (B, T). The output is (B,).
    """

    def forward(self, logits: Array, ids: Array, *, answer: Array) -> Array:
        self.scored = answer[:, 1:]
        log_probs = self.tokens.forward(logits[:, :-1], ids[:, 1:])
        return (log_probs * self.scored).sum(axis=1)

    def backward(self, d_out: Array) -> Array:
        d_logits = self.tokens.backward(d_out[:, None] * self.scored)
        return np.pad(d_logits, [(0, 0), (0, 1), (0, 0)])


class Preferences0(Layer):
    """DPO's loss for a batch whose first half is chosen, and whose second half is rejected.

    Each model is a table, whose row i has the logits that follow token i. The optimiser will be
    given all Parameters. `policy` is to learn, and `reference` is to stay as it began.
    """

    def __init__(self, vocab_size: int, beta: float) -> None:
        self.policy = Embedding(vocab_size, vocab_size, rng=0)
        self.reference = Embedding(vocab_size, vocab_size, rng=0)
        self.answers, self.reference_answers = AnswerLogProbability(), AnswerLogProbability()
        self.loss = DPOLoss(beta)

    def forward(self, ids: Array, *, answer: Array) -> float:
        start = self.reference_answers.forward(self.reference.forward(ids), ids, answer=answer)
        now = self.answers.forward(self.policy.forward(ids), ids, answer=answer)
        (chosen, rejected), (first, second) = now.reshape(2, -1), start.reshape(2, -1)
        return self.loss.forward(
            chosen, rejected, reference_chosen=first, reference_rejected=second
        )

    def backward(self, d_loss: float = 1.0) -> None:
        d_now = np.concatenate(self.loss.backward(d_loss))
        d_logits = self.answers.backward(d_now)
        self.policy.backward(d_logits)


class Policy0(ClippedPolicyLoss):
    """GRPO's loss. `old` are the log probabilities of the model that drew the tokens, and
    `reference` those of the model at the start of training. All three are (B, T).
    """

    def forward(
        self, log_probs: Array, *, old: Array, reference: Array, advantages: Array, answer: Array
    ) -> float:
        ratio = np.exp(log_probs - old)
        self.gap = reference - log_probs
        self.share = answer / int(answer.sum())
        self.plain = ratio * advantages[:, None]
        self.clipped = np.clip(ratio, 1 - self.clip, 1 + self.clip) * advantages[:, None]
        kl = np.exp(self.gap) - self.gap - 1
        payoff = np.minimum(self.plain, self.clipped)
        return float((self.share * (self.kl_weight * kl - payoff)).sum())

    def backward(self, d_loss: float = 1.0) -> Array:
        d_payoff = np.where(self.plain <= self.clipped, self.plain, 0)
        d_kl = 1 - np.exp(self.gap)
        return d_loss * self.share * (self.kl_weight * d_kl - d_payoff)


class Experts0(MixtureOfExperts):
    """Each row of x, (N, D), gets a mix of its top_k experts. There is no balancing loss."""

    def forward(self, x: Array) -> Array:
        probs = self.softmax.forward(self.router.forward(x))
        self.is_chosen = np.argsort(np.argsort(-probs)) < self.top_k
        self.total = (probs * self.is_chosen).sum(axis=1, keepdims=True)
        self.gates = probs * self.is_chosen / self.total
        y, self.outputs = np.zeros_like(x), {}
        for e in np.flatnonzero(self.is_chosen.any(axis=0)):
            rows = self.is_chosen[:, e]
            self.outputs[e] = self.experts[e].forward(x[rows])
            y[rows] += self.gates[rows, e, None] * self.outputs[e]
        return y

    def backward(self, d_y: Array) -> Array:
        d_x, d_gates = np.zeros_like(d_y), np.zeros_like(self.gates)
        for e, output in self.outputs.items():
            rows = self.is_chosen[:, e]
            d_gates[rows, e] = (d_y[rows] * output).sum(axis=1)
            d_x[rows] += self.experts[e].backward(self.gates[rows, e, None] * d_y[rows])
        d_top = d_gates - (d_gates * self.gates).sum(axis=1, keepdims=True)
        d_probs = self.is_chosen * d_top / self.total
        return d_x + self.router.backward(self.softmax.backward(d_probs))


class Delta0(DeltaRuleLoop):
    """The gated delta rule for one text. query and key are (T, d), and value is (T, e)."""

    def forward(self, query: Array, key: Array, value: Array, beta: Array, decay: Array) -> Array:
        self.inputs = query, key, value, beta, decay
        self.states = [np.zeros((key.shape[1], value.shape[1]), key.dtype)]
        for t in range(len(key)):
            faded = decay[t] * self.states[t]
            self.states.append(faded + beta[t] * np.outer(key[t], value[t] - key[t] @ faded))
        return np.array([query[t] @ self.states[t + 1] for t in range(len(key))])

    def backward(self, d_out: Array) -> tuple[Array, Array, Array, Array, Array]:
        query, key, value, beta, decay = self.inputs
        d_query, d_key, d_value, d_beta, d_decay = map(np.zeros_like, self.inputs)
        d_state = np.zeros_like(self.states[0])
        for t in reversed(range(len(key))):
            faded = decay[t] * self.states[t]
            error = value[t] - key[t] @ faded
            d_query[t] = self.states[t + 1] @ d_out[t]
            d_state = d_state + np.outer(query[t], d_out[t])
            d_beta[t] = key[t] @ d_state @ error
            d_value[t] = beta[t] * key[t] @ d_state
            d_key[t] = beta[t] * d_state @ error - faded @ d_value[t]
            d_faded = d_state - np.outer(key[t], d_value[t])
            d_decay[t] = (d_faded * self.states[t]).sum()
            d_state = decay[t] * d_faded
        return d_query, d_key, d_value, d_beta, d_decay
