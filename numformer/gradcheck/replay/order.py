"""Matching returned gradients with inputs by their order: the commonest convention, and ours."""

from typing import Any

import numpy as np

from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Unusable, has_shape_of
from numformer.support.arguments import is_mask


def needed_inputs(replay: Replay) -> list[int]:
    """An nf.Layer owes a gradient to each array given by position, but masks and loss targets."""
    if not replay.is_strict:
        return []
    given = [i for i in replay.float_inputs if i < max(replay.positional, 1)]
    arrays = [i for i in given if isinstance(replay.values[i], np.ndarray)]
    if replay.is_loss:
        return arrays[:1] or given[:1]
    return [i for i in given if i == 0 or (i in arrays and not is_mask(replay.values[i]))]


def by_order(replay: Replay, returned: dict[str, Any]) -> dict[str, str]:
    """For each input, the name of what was returned for it; nothing, unless the order is plain.

    The author may have had all inputs in mind, with None for ids, or only some kinds of them.
    """
    names, floats = list(returned), list(replay.float_inputs)
    arrays = [i for i in floats if isinstance(replay.values[i], np.ndarray)]
    not_in_dicts = [i for i in arrays if not replay.names[i].endswith("']")]
    groups = [
        list(range(replay.positional)),
        [i for i in range(len(replay.values)) if i < replay.positional or i in floats],
        floats,
        arrays,
        not_in_dicts,
        [i for i in not_in_dicts if not is_mask(replay.values[i])],
        needed_inputs(replay),
    ]

    def fits(group: list[int]) -> bool:
        pairs = zip(group, returned.values(), strict=True)
        return all(g is None or has_shape_of(g, np.asarray(replay.values[i])) for i, g in pairs)

    as_many = [group for group in groups if len(group) == len(names)]
    chosen = [group for group in as_many if fits(group)]
    if replay.is_strict and not chosen:
        while names and returned[names[-1]] is None:
            names.pop()
        chosen = as_many or [group for group in reversed(groups) if len(names) <= len(group)]
        if not chosen and floats and not replay.plan.weights:
            raise Unusable(
                f"backward returned {len(returned)} values for {len(floats)} floating-point "
                "input(s). Return one gradient for each, and add a Parameter's gradient into its "
                "`.grad`."
            )
    pairs = zip(chosen[0] if chosen else [], names, strict=False)
    return {
        replay.names[i]: name for i, name in pairs if i in floats and returned[name] is not None
    }
