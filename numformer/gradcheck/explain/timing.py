"""Giving backward a value from another moment: one that was overwritten before it was read."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from numformer.gradcheck.explain.sentences import Diagnosis, cause
from numformer.gradcheck.explain.trace import Trace
from numformer.gradcheck.replay.taps import Edit, Site, shown
from numformer.support.arguments import is_numbers
from numformer.support.errors import listed


def other_moments(trace: Trace) -> Iterator[tuple[Diagnosis, dict[Site, Edit]]]:
    """Possible causes, each with the edits that would cure it."""
    taps, stages = trace.taps, trace.taps.stages
    values = {s: log for s, log in trace.values.items() if is_numbers(log[0]) and np.ndim(log[0])}
    reads = [site for site in values if site.is_a_name and stages[site] == "backward"]

    def in_turn(site: Site, log: list[Any], *_: object) -> Any:
        return log[taps.turn(site)].copy()

    stale: dict[Site, Edit] = {}  # backward reads forward's last value again and again
    for read, made in product(reads, (site for site in values if stages[site] == "forward")):
        got, there = values[read], values[made][::-1]
        if len(got) == len(there) and any(np.array_equal(got[0], other) for other in got[1:]):
            same = list(map(np.array_equal, got, there))
            if same[0] and not all(same):
                stale.setdefault(read, partial(in_turn, read, there))
    if stale:
        names = listed(list(dict.fromkeys(site.text for site in stale)))
        yield cause("reused layer/lines", names, shown(stale)), stale
    for early, late in combinations(reads, 2):
        before, after = values[early], values[late]
        is_alike = early.text == late.text and early.function == late.function
        is_alike &= early.statement is not late.statement
        if is_alike and len(before) == len(after) and not np.array_equal(before[0], after[0]):
            details = late.text, late.node.lineno, early.node.lineno, shown([early, late])
            yield cause("changed early", *details), {late: partial(in_turn, late, before)}
