"""greedy: our solution."""

import numpy as np

START_ID = 1
END_ID = 2


def greedy_search(next_log_probs, limit):
    """Take the likeliest token at every step. Returns the ids without start or end token."""
    tokens = [START_ID]
    for _ in range(limit):
        token = int(next_log_probs(tokens).argmax())
        if token == END_ID:
            break
        tokens.append(token)
    return tokens[1:]
