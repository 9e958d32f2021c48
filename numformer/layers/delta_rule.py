"""The gated delta rule (Yang, Kautz and Hatamizadeh, 2025), a chunk of tokens at a time.

It departs from the paper in two ways. The state is the transpose of theirs, since our vectors are
rows. And decays are multiplied, where theirs divides their running products, so a decay may be 0.
Read `delta_loop.py` first. There are N chunks of C tokens, and e is the width of a value.
"""

import math

import numpy as np

from numformer.cache import Cache
from numformer.core import Array, Layer
from numformer.layers.attention import transpose
from numformer.layers.sums import row_sum
from numformer.support.checks import check_delta, check_sizes, check_upstream


class DeltaRule(Layer):
    """A memory S of shape (d, e), which starts at zero. For each token t in turn:

        S = decay[t] * S
        S = S + beta[t] * outer(key[t], value[t] - key[t] @ S)
        out[t] = query[t] @ S

    query and key are (B, H, T, d), value and the output are (B, H, T, e), and beta and decay are
    (B, H, T). B, or B and H, may be left out. S stays bounded if no key is longer than 1, and beta
    and decay are between 0 and 1. `chunk` changes only the speed. A `cache` keeps S.
    """

    mixes = "positions"
    handles = ("padding", "cache")  # at the padding, give it a beta of 0 and a decay of 1

    def __init__(self, chunk: int = 16) -> None:
        check_sizes(chunk=chunk)
        self.chunk = chunk

    def forward(
        self,
        query: Array,
        key: Array,
        value: Array,
        beta: Array,
        decay: Array,
        *,
        cache: Cache | None = None,
    ) -> Array:
        check_delta(query, key, value, beta, decay)
        chunks = Chunks(self.chunk, query, key, value, beta, decay)
        q, k, v, b = map(chunks.split, (query, key, value, beta[..., None]))  # (N, ..., C, width)
        fade = fading(chunks.split(decay[..., None], fill=1))
        old, among, last = parts_of(fade)
        overlaps, scores = np.tril(k @ transpose(k), -1), q @ transpose(k)  # (N, ..., C, C)
        # An update needs those before it: (I + b * among * overlaps) @ updates = b * missing.
        solver = inverse(b * among * overlaps)
        old_k, last_k = old * k, last * k

        state = np.zeros((*k.shape[1:-2], k.shape[-1], v.shape[-1]), k.dtype)  # (..., d, e)
        state = state if cache is None else cache.state_of(self, state)
        states, updates = np.empty((len(k), *state.shape), k.dtype), np.empty_like(v)
        for n in range(len(k)):  # only the state must wait for the chunk before
            states[n] = state
            updates[n] = solver[n] @ (b[n] * (v[n] - old_k[n] @ state))
            state = old[n, ..., -1:, :] * state + transpose(last_k[n]) @ updates[n]
        if cache is not None:
            cache.keep_state(self, state)

        out = (old * q) @ states + (among * scores) @ updates
        self.remember(chunks, q, k, v, b, fade, overlaps, scores, solver, states, updates)
        return chunks.join(out)

    def backward(self, d_out: Array) -> tuple[Array, Array, Array, Array, Array]:
        chunks, q, k, v, b, fade, overlaps, scores, solver, states, updates = self.recall()
        check_upstream(d_out, chunks.output_shape)
        d_o, d_fade = chunks.split(d_out), np.zeros_like(fade)
        (old, among, last), (d_old, d_among, d_last) = parts_of(fade), parts_of(d_fade)  # views
        old_k, last_k = old * k, last * k
        d_old_q, d_reads = d_o @ transpose(states), d_o @ transpose(updates)  # of out's factors
        d_read_states, d_updates = transpose(old * q) @ d_o, transpose(among * scores) @ d_o

        d_state = np.zeros_like(states[0])  # nothing reads the state after the last chunk
        d_after, d_solved = np.empty_like(states), np.empty_like(v)
        for n in reversed(range(len(k))):
            d_after[n] = d_state  # of the state after this chunk
            # The gradient of a linear system's right side solves the transposed system.
            d_solved[n] = transpose(solver[n]) @ (d_updates[n] + last_k[n] @ d_state)
            via_missing = transpose(old_k[n]) @ (b[n] * d_solved[n])
            d_state = old[n, ..., -1:, :] * d_state + d_read_states[n] - via_missing

        errors = v - old_k @ states - (among * overlaps) @ updates  # updates = b * errors
        d_b, d_v = row_sum(d_solved * errors), b * d_solved
        d_old_k, d_last_k = -d_v @ transpose(states), updates @ transpose(d_after)
        d_writes = np.tril(-d_v @ transpose(updates), -1)  # of among * overlaps
        d_scores, d_overlaps = among * d_reads, among * d_writes
        d_q = old * d_old_q + d_scores @ k
        d_k = transpose(d_scores) @ q + (d_overlaps + transpose(d_overlaps)) @ k
        d_k += old * d_old_k + last * d_last_k

        d_among += d_reads * scores + d_writes * overlaps
        d_last += row_sum(d_last_k * k)
        d_old += row_sum(d_old_q * q + d_old_k * k)
        d_old[..., -1, 0] += (d_after * states).sum(axis=(-2, -1))
        d_query, d_key, d_value, d_beta, d_decay = map(
            chunks.join, (d_q, d_k, d_v, d_b, fading_backward(fade, d_fade))
        )
        return d_query, d_key, d_value, d_beta[..., 0], d_decay[..., 0]


class Chunks:
    """Cutting the T tokens into N chunks, which become the first axis. The last is filled up."""

    def __init__(self, most: int, *inputs: Array) -> None:
        self.dtype, self.output_shape = np.result_type(*inputs, 1.0), inputs[2].shape
        self.length = self.output_shape[-2]
        self.count = math.ceil(self.length / most)
        self.size = math.ceil(self.length / self.count)

    def split(self, x: Array, fill: float = 0) -> Array:
        """(..., T, d) -> (N, ..., C, d)"""
        filled = np.full((*x.shape[:-2], self.count * self.size, x.shape[-1]), fill, self.dtype)
        filled[..., : self.length, :] = x
        return np.moveaxis(filled.reshape(*x.shape[:-2], self.count, self.size, -1), -3, 0)

    def join(self, x: Array) -> Array:
        """The reverse of `split`."""
        return np.moveaxis(x, 0, -3).reshape(*x.shape[1:-2], -1, x.shape[-1])[..., : self.length, :]


def fading(decay: Array) -> Array:
    """(..., C, 1) -> (..., C + 1, C + 1): at time i, how much is left of a write at time j.

    Time 0 is before the chunk. So entry (i, j) is the product of decay[j:i], and 0 if j is after i.
    """
    size = decay.shape[-2] + 1
    fade = np.zeros((*decay.shape[:-2], size, size), decay.dtype) + np.eye(size, dtype=decay.dtype)
    for i in range(1, size):
        fade[..., i, :i] = decay[..., i - 1, :] * fade[..., i - 1, :i]
    return fade


def fading_backward(fade: Array, d_fade: Array) -> Array:
    """An entry's slope for one of its factors is the product of those before and those after."""
    before = d_fade @ transpose(fade[..., :-1, :])  # (..., C + 1, C)
    return np.einsum("...ir,...ir->...r", before, fade[..., 1:])[..., None]


def parts_of(fade: Array) -> tuple[Array, Array, Array]:
    """How much is left of the old state at each token, of each write at each token, and of each
    write at the end: (..., C, 1), (..., C, C) and (..., C, 1).
    """
    return fade[..., 1:, :1], fade[..., 1:, 1:], transpose(fade[..., -1:, 1:])


def inverse(below: Array) -> Array:
    """Of I + below, where `below` is zero on its diagonal and above."""
    identity = np.eye(below.shape[-1], dtype=below.dtype)
    return transpose(np.linalg.inv(identity + transpose(below)))  # as upper, no rows are swapped
