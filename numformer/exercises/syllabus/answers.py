"""Our answers to the exercises that are not cut from the library. Spoilers."""

from collections.abc import Callable

import numpy as np

from numformer.core import Array, Layer, Parameter, Seed
from numformer.layers import Linear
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


class RMSNorm(Layer):
    """y = gain * x / sqrt(mean(x ** 2) + eps), along the last axis of (..., D)."""

    def __init__(self, d_model: int, eps: float = 1e-6) -> None:
        self.eps = eps
        self.gain = Parameter(np.ones(d_model, np.float32))

    def forward(self, x: Array) -> Array:
        root = np.sqrt((x * x).mean(axis=-1, keepdims=True) + self.eps)  # (..., 1)
        normed = x / root
        self.remember(normed, root)
        y: Array = normed * self.gain.value
        return y

    def backward(self, d_y: Array) -> Array:
        normed, root = self.recall()
        self.gain.grad += (d_y * normed).reshape(-1, d_y.shape[-1]).sum(axis=0)
        d_normed = d_y * self.gain.value
        # x reaches `normed` by two roads: directly, and through the root.
        via_root = normed * (d_normed * normed).mean(axis=-1, keepdims=True)
        d_x: Array = (d_normed - via_root) / root
        return d_x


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
        d_x: Array = self.gate.backward(d_a) + self.expand.backward(d_b)  # x was used twice
        return d_x


class RotaryPositions(Layer):
    """Turn each pair of columns of (..., T, d) by an angle that grows with the position."""

    def __init__(self, base: float = 10000.0) -> None:
        self.base = base

    def forward(self, x: Array, *, start: int = 0) -> Array:
        length, width = x.shape[-2:]
        position = start + np.arange(length)[:, None]  # (T, 1)
        angle = position / self.base ** (np.arange(0, width, 2) / width)  # (T, d / 2)
        self.remember(angle)
        return turn_pairs(x, angle)

    def backward(self, d_y: Array) -> Array:
        (angle,) = self.recall()
        return turn_pairs(d_y, -angle)  # the transpose of a rotation is the rotation back


def turn_pairs(x: Array, angle: Array) -> Array:
    """Turn the point (x[..., 2i], x[..., 2i + 1]) anticlockwise by angle[..., i]."""
    cos, sin = np.cos(angle), np.sin(angle)
    even, odd = x[..., 0::2], x[..., 1::2]
    y = np.empty_like(x)
    y[..., 0::2] = even * cos - odd * sin
    y[..., 1::2] = even * sin + odd * cos
    return y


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
