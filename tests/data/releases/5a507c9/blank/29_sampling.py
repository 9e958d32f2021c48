"""sampling (chapter 14)

Turn a model's logits into the next token.

next_token_chances takes logits (V,) and returns probabilities (V,), in the same order:

  1. Divide the logits by the temperature, and take the softmax.
  2. If top_k is not None, keep the top_k likeliest tokens, and make them sum to 1.
  3. Of those, keep the fewest likeliest whose sum reaches top_p, and make them sum to 1.

A token that is not kept gets 0. A temperature of 0 gives all to the likeliest token. Among
equally likely tokens, the lower id counts as the likelier.

pick_token returns an id. `uniform` is a random number from 0 up to 1. The stretch of an id
includes its beginning and not its end, so an id with no chance is never picked. Rounding may
leave the sum of the chances just short of 1, so first multiply `uniform` by that sum.

Read:   tutorials/14-language-model.md, in the numformer repository
Check:  numformer exercises check sampling
Stuck:  numformer exercises hint sampling
"""

import numpy as np

from numformer.layers import Softmax


def next_token_chances(logits, temperature=1.0, top_k=None, top_p=1.0):
    """From (V,) logits to the (V,) probabilities that a token is drawn with.

    A `temperature` of 1 takes the model at its word, and 0 always takes the likeliest token.
    Only the `top_k` likeliest are kept, and of those, the fewest that hold a share `top_p`.
    """
    raise NotImplementedError  # replace this line


def pick_token(chances, uniform):
    """Lay the chances end to end from 0 to 1, and return the id whose stretch holds `uniform`."""
    raise NotImplementedError  # replace this line
