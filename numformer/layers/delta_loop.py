"""The gated delta rule (Yang, Kautz and Hatamizadeh, 2025), one token at a time.

It departs from the paper in one way: the state is the transpose of theirs, since our vectors are
rows. This is the version to learn from and to test against. `delta_rule.py` has the fast one.
"""

import numpy as np

from numformer.core import Array, Layer
from numformer.layers.attention import transpose
from numformer.support.checks import check_delta, check_upstream


class DeltaRuleLoop(Layer):
    """What DeltaRule gives, by its definition. Backward is backpropagation through time."""

    mixes = "positions"

    def forward(self, query: Array, key: Array, value: Array, beta: Array, decay: Array) -> Array:
        check_delta(query, key, value, beta, decay)
        state = np.zeros((*key.shape[:-2], key.shape[-1], value.shape[-1]), key.dtype)
        steps, outs = [], []
        for t in range(key.shape[-2]):
            q, k, v = (x[..., t, None, :] for x in (query, key, value))  # rows: (..., 1, d)
            b, a = (x[..., t, None, None] for x in (beta, decay))  # (..., 1, 1)
            before = state
            faded = a * before  # (..., d, e)
            error = v - k @ faded  # (..., 1, e): the value, less what its key finds now
            state = faded + transpose(k) @ (b * error)
            outs.append(q @ state)
            steps.append((q, k, b, a, before, error, state))
        self.remember(steps, shape=value.shape)
        return np.concatenate(outs, axis=-2)

    def backward(self, d_out: Array) -> tuple[Array, Array, Array, Array, Array]:
        (steps,) = self.recall()
        check_upstream(d_out, self._output_shape)
        d_state, found = 0, []  # nothing reads the state after the last token
        for t, (q, k, b, a, before, error, state) in reversed(list(enumerate(steps))):
            d_o = d_out[..., t, None, :]
            d_q = d_o @ transpose(state)
            d_state = d_state + transpose(q) @ d_o  # it was read now, and handed on
            d_update = k @ d_state  # (..., 1, e), for b * error
            d_b = (d_update * error).sum(axis=-1, keepdims=True)
            d_error = b * d_update  # which is also d_v
            d_k = (b * error) @ transpose(d_state) - d_error @ transpose(a * before)  # used twice
            d_faded = d_state - transpose(k) @ d_error  # used twice too
            d_a = (d_faded * before).sum(axis=(-2, -1), keepdims=True)
            d_state = a * d_faded
            found.append((d_q, d_k, d_error, d_b, d_a))
        by_input = zip(*reversed(found), strict=True)
        d_query, d_key, d_value, d_beta, d_decay = (np.concatenate(d, axis=-2) for d in by_input)
        return d_query, d_key, d_value, d_beta[..., 0], d_decay[..., 0]
