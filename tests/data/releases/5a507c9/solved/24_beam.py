"""beam: our solution."""

import numpy as np

START_ID = 1
END_ID = 2


def beam_search(next_log_probs, limit, beam_size, length_penalty=1.0):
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
