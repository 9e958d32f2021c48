"""Our answers to the exercises that are not cut from the library. Spoilers."""

from collections.abc import Callable

import numpy as np

from numformer.core import Array, Layer, Parameter, Seed
from numformer.layers import GELUFeedForward, LayerNorm, Linear, MultiHeadAttention, look_ahead_mask
from numformer.layers.sums import as_rows
from numformer.support.special_tokens import END_ID, START_ID

Scorer = Callable[[list[int]], Array]


def numeric_gradient(f: Callable[[Array], float], x: Array, step: float = 1e-5) -> Array:
    """The slope of f along each element of x, by central differences. It has the shape of x."""
    gradient = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        nudge = np.zeros(x.shape)
        nudge[index] = step
        gradient[index] = (f(x + nudge) - f(x - nudge)) / (2 * step)
    return gradient


class SwiGLU(Layer):
    """y = contract(silu(gate(x)) * expand(x)), where silu(a) = a * sigmoid(a)."""

    def __init__(self, d_model: int, d_ff: int, *, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.gate = Linear(d_model, d_ff, rng=rng)
        self.expand = Linear(d_model, d_ff, rng=rng)
        self.contract = Linear(d_ff, d_model, rng=rng)

    def forward(self, x: Array) -> Array:
        a, b = self.gate.forward(x), self.expand.forward(x)  # (..., F)
        sigmoid = 0.5 + 0.5 * np.tanh(a / 2)  # 1 / (1 + exp(-a)), in a form that cannot overflow
        self.remember(a, b, sigmoid)
        return self.contract.forward(a * sigmoid * b)

    def backward(self, d_y: Array) -> Array:
        a, b, sigmoid = self.recall()
        d_hidden = self.contract.backward(d_y)  # (..., F)
        d_a = d_hidden * b * sigmoid * (1 + a * (1 - sigmoid))
        d_b = d_hidden * a * sigmoid
        return self.gate.backward(d_a) + self.expand.backward(d_b)  # x was used twice


def greedy_search(next_log_probs: Scorer, limit: int) -> list[int]:
    """Take the likeliest token at every step. Returns the ids without start or end token."""
    tokens = [START_ID]
    for _ in range(limit):
        token = int(next_log_probs(tokens).argmax())
        if token == END_ID:
            break
        tokens.append(token)
    return tokens[1:]


def beam_search(
    next_log_probs: Scorer, limit: int, beam_size: int, length_penalty: float = 1.0
) -> list[int]:
    """Follow the `beam_size` likeliest beginnings. Returns the ids without start or end token."""
    beam = [(0.0, [START_ID])]  # (log probability, tokens), the likeliest first
    finished = []
    for length in range(1, limit + 1):
        candidates = []
        for so_far, tokens in beam:
            log_probs = next_log_probs(tokens)
            for token in np.argsort(-log_probs)[:beam_size].tolist():  # no other can be kept
                candidates.append((so_far + log_probs[token], [*tokens, token]))
        beam = []
        for score, tokens in sorted(candidates, reverse=True)[:beam_size]:
            if tokens[-1] == END_ID:
                finished.append((score / ((5 + length) / 6) ** length_penalty, tokens[1:-1]))
            else:
                beam.append((score, tokens))
    return max(finished)[1] if finished else beam[0][1][1:]


class GPTBlock(Layer):
    """Self-attention that cannot look ahead, then feed-forward. (B, T, D) -> (B, T, D).

    Each reads a normalised copy of the stream, and adds its result to the stream itself.
    """

    def __init__(self, d_model: int, num_heads: int, d_ff: int, *, rng: Seed = None) -> None:
        rng = np.random.default_rng(rng)
        self.attention_norm = LayerNorm(d_model, 1e-5)
        self.attention = MultiHeadAttention(d_model, num_heads, rng=rng)
        self.feed_forward_norm = LayerNorm(d_model, 1e-5)
        self.feed_forward = GELUFeedForward(d_model, d_ff, tanh=True, rng=rng)

    def forward(self, x: Array) -> Array:
        normed = self.attention_norm.forward(x)
        hide = look_ahead_mask(x.shape[1])  # (T, T)
        middle = x + self.attention.forward(normed, normed, normed, hide=hide)
        return middle + self.feed_forward.forward(self.feed_forward_norm.forward(middle))

    def backward(self, d_y: Array) -> Array:
        d_middle = d_y + self.feed_forward_norm.backward(self.feed_forward.backward(d_y))
        d_query, d_key, d_value = self.attention.backward(d_middle)  # `normed` was all three
        return d_middle + self.attention_norm.backward(d_query + d_key + d_value)


class LoRALinear(Layer):
    """y = x @ weight + x @ down @ up, where only `down` and `up` learn."""

    def __init__(self, weight: Array, rank: int, *, rng: Seed = None) -> None:
        d_in, d_out = weight.shape
        self.weight = weight  # a plain array, which has no gradient
        start = np.random.default_rng(rng).uniform(-1, 1, (d_in, rank)) / d_in**0.5
        self.down = Parameter(start.astype(weight.dtype))
        self.up = Parameter(np.zeros((rank, d_out), weight.dtype))

    def forward(self, x: Array) -> Array:
        narrow = x @ self.down.value  # (..., r)
        self.remember(x, narrow)
        return x @ self.weight + narrow @ self.up.value

    def backward(self, d_y: Array) -> Array:
        x, narrow = self.recall()
        d_narrow = d_y @ self.up.value.T  # (..., r)
        self.up.grad += as_rows(narrow).T @ as_rows(d_y)  # (r, N) @ (N, d_out)
        self.down.grad += as_rows(x).T @ as_rows(d_narrow)  # (d_in, N) @ (N, r)
        return d_y @ self.weight.T + d_narrow @ self.down.value.T  # x was used twice

    def merged(self) -> Array:
        """One (d_in, d_out) matrix that does the work of all three."""
        return self.weight + self.down.value @ self.up.value


def absorb_block(
    peak: Array, total: Array, mix: Array, scores: Array, value: Array
) -> tuple[Array, Array, Array]:
    """The running peak, total and mix of each query, after one more block of keys."""
    new_peak = np.maximum(peak, scores.max(axis=-1, keepdims=True))  # (Q, 1)
    shrink = np.exp(peak - new_peak)  # the old sums were measured from the old peak
    exps = np.exp(scores - new_peak)  # (Q, n)
    return new_peak, shrink * total + exps.sum(axis=-1, keepdims=True), shrink * mix + exps @ value


def block_gradients(
    query: Array, key: Array, value: Array, out: Array, log_sum_exp: Array, d_out: Array
) -> tuple[Array, Array, Array]:
    """One block of keys: its share of d_query, and its own d_key and d_value."""
    scale = query.shape[-1] ** -0.5
    weights = np.exp(query @ key.T * scale - log_sum_exp)  # (Q, n)
    average = (d_out * out).sum(axis=-1, keepdims=True)  # of d_weights, over all the keys
    d_products = weights * (d_out @ value.T - average) * scale
    return d_products @ key, d_products.T @ query, weights.T @ d_out


def recomputed_backward(weights: Array, kept: Array, every: int, d_y: Array) -> tuple[Array, Array]:
    """d_x and d_weights of a chain of x = x + tanh(x @ weight), from only some of its inputs."""
    d_x, d_weights = d_y, np.zeros_like(weights)
    for first in reversed(range(0, len(weights), every)):
        x, remembered = kept[first // every], []
        for layer in range(first, min(first + every, len(weights))):  # forward again
            branch = np.tanh(x @ weights[layer])
            remembered.append((layer, x, branch))
            x = x + branch
        for layer, x, branch in reversed(remembered):
            d_product = d_x * (1 - branch**2)
            d_weights[layer] = x.T @ d_product
            d_x = d_x + d_product @ weights[layer].T
    return d_x, d_weights
