"""Learning rates that change as training goes on. Steps count from 1."""

import math


def paper_schedule(step: int, d_model: int, warmup_steps: int = 4000) -> float:
    """Rise in a straight line for `warmup_steps`, then fall as 1 / sqrt(step)."""
    return min(step / warmup_steps, math.sqrt(warmup_steps / step)) / math.sqrt(
        d_model * warmup_steps
    )


def linear_schedule(step: int, progress: float, peak: float, warmup_steps: int) -> float:
    """Rise to `peak`, stay there, and fall to zero over the last 70% of the run.

    `progress` goes from 0 to 1. It is separate from `step` because a run may be measured in time.
    """
    if step <= warmup_steps:
        return peak * step / warmup_steps
    return peak * max(0.0, min(1.0, (1 - progress) / 0.7))
