"""beam (chapter 11)

Translate one sentence while keeping several beginnings alive.

    next_log_probs(tokens)   the model. It takes a list of ids that begins with START_ID, and
                             returns (V,): the log probability of each next token
    limit                    the most tokens to choose, counting the end token
    result                   a list of ids, without START_ID or END_ID

At each step, extend every beginning in the beam by every token, and keep the `beam_size`
candidates with the highest total log probability. Those that have just chosen END_ID are
finished, and leave the beam. Go on until the beam is empty or the limit is reached.

Return the finished one with the best score, where `length` counts END_ID but not START_ID:

    score = total log probability / ((5 + length) / 6) ** length_penalty

If none has finished, return the likeliest one in the beam. Plain lists and loops are fine.

Read:   tutorials/11-decoding.md, in the numformer repository
Check:  numformer exercises check beam
Stuck:  numformer exercises hint beam
"""

import numpy as np

START_ID = 1
END_ID = 2


def beam_search(next_log_probs, limit, beam_size, length_penalty=1.0):
    """Follow the `beam_size` likeliest beginnings. Returns the ids without start or end token."""
    raise NotImplementedError  # replace this line
