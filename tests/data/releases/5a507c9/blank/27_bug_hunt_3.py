"""bug_hunt_3 (chapter 12)

This layer runs, but it has one mistake. Find it, and mend it where it stands.

The class inherits its Parameters, children and settings from the library's layer, and has
the same shapes. forward must go on giving the same values. In practice, the check shows what
the gradient checker makes of the layer. Where the hunt counts for marks, it says only whether
the mistake is still there.

Read:   tutorials/12-debugging.md, in the numformer repository
Check:  numformer exercises check bug_hunt_3
Stuck:  numformer exercises hint bug_hunt_3
"""

import numpy as np

from numformer import MultiHeadAttention


def split_heads(x, num_heads):
    """(B, T, D) -> (B, H, T, d). Head h gets columns h * d up to (h + 1) * d of every token."""
    batch, length, _ = x.shape
    return x.reshape(batch, length, num_heads, -1).transpose(0, 2, 1, 3)


def merge_heads(x):
    """(B, H, T, d) -> (B, T, D). Undoes `split_heads`."""
    batch, _, length, _ = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, -1)


class Suspect(MultiHeadAttention):
    """Project, attend in H narrow slices at once, join the slices, and project again."""

    def forward(self, query, key, value, *, hide=None):
        q = split_heads(self.query.forward(query), self.num_heads)
        k = split_heads(self.key.forward(key), self.num_heads)
        v = split_heads(self.value.forward(value), self.num_heads)
        return self.output.forward(merge_heads(self.attention.forward(q, k, v, hide=hide)))

    def backward(self, d_out):
        d_merged = self.output.backward(d_out)
        batch, length, _ = d_merged.shape
        d_heads = d_merged.reshape(batch, self.num_heads, length, -1)
        d_q, d_k, d_v = self.attention.backward(d_heads)
        d_query = self.query.backward(merge_heads(d_q))
        d_key = self.key.backward(merge_heads(d_k))
        d_value = self.value.backward(merge_heads(d_v))
        return d_query, d_key, d_value
