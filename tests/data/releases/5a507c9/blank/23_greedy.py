"""greedy (chapter 11)

Translate one sentence by always taking the likeliest next token.

    next_log_probs(tokens)   the model. It takes a list of ids that begins with START_ID, and
                             returns (V,): the log probability of each next token
    limit                    the most tokens to choose, counting the end token
    result                   a list of ids, without START_ID or END_ID

Stop when END_ID is chosen, or at the limit. Padding and the start token always have a log
probability of -inf. The library's search does the same for a whole batch at once.

Read:   tutorials/11-decoding.md, in the numformer repository
Check:  numformer exercises check greedy
Stuck:  numformer exercises hint greedy
"""

import numpy as np

START_ID = 1
END_ID = 2


def greedy_search(next_log_probs, limit):
    """Take the likeliest token at every step. Returns the ids without start or end token."""
    raise NotImplementedError  # replace this line
