"""sampling: our solution."""

import numpy as np

from numformer.layers import Softmax


def next_token_chances(logits, temperature=1.0, top_k=None, top_p=1.0):
    """From (V,) logits to the (V,) probabilities that a token is drawn with.

    A `temperature` of 1 takes the model at its word, and 0 always takes the likeliest token.
    Only the `top_k` likeliest are kept, and of those, the fewest that hold a share `top_p`.
    """
    ids, chances = np.arange(len(logits)), np.zeros(len(logits))
    if temperature == 0:
        chances[logits.argmax()] = 1
        return chances
    if top_k or top_p < 1:
        ids = np.argsort(-logits, kind="stable")[:top_k]  # the likeliest first
    with np.errstate(over="ignore"):  # near a temperature of 0, the others fall to -inf
        kept = Softmax().forward((logits[ids] - logits.max()) / temperature)
    if top_p < 1:
        kept = kept[: np.searchsorted(np.cumsum(kept), top_p) + 1]  # up to the one that gets there
    chances[ids[: len(kept)]] = kept / kept.sum()
    return chances


def pick_token(chances, uniform):
    """Lay the chances end to end from 0 to 1, and return the id whose stretch holds `uniform`."""
    ends = np.cumsum(chances)
    return int(np.searchsorted(ends, uniform * ends[-1], side="right"))  # ends[-1] is about 1
