"""Measuring a layer that has passed again, in the ways in which one call can hide a mistake."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from numformer.gradcheck.measure.gradients import Measurement, measure_gradients
from numformer.gradcheck.replay import changing, names
from numformer.gradcheck.replay.changing import Changes, after_a_call, changed
from numformer.gradcheck.replay.data import is_label
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.weights import those_that_matter
from numformer.support.arguments import is_ids
from numformer.support.errors import listed

# On inputs of our own choosing, a guard such as the 1e-7 of `log(p + 1e-7)` may be felt a little.
CLEAR = 1e-4  # so only a larger error than this counts there
_SECOND = "The first pass is right, and this is the second: something is left over between calls."
_RATES = ("lr", "learning_rate")
_OTHER = "It is right as you gave it. This report is for {}."


def retries(
    result: Measurement, reaching: list[Changes], rng: np.random.Generator
) -> Iterator[tuple[str, Measurement]]:
    """Each further measurement, with a note for if it should fail."""
    replay = result.replay
    checked = [t.name for t in result.first.gradients if not is_label(replay, t)]

    def afresh() -> Replay:
        variant = changed(replay, changing.redrawn(replay, {*checked} & {*replay.names}, rng))
        variant.upstream_size = 1e4
        return variant

    cases = [*_less_simple(replay, checked)]
    cases += [("inputs that reach a branch which yours never reach", each) for each in reaching]
    cuts = [cut for _, cut in changing.shortened(replay, slice(-1))][:1]  # a smaller batch first
    variants: list[tuple[str, Callable[[], Replay]]] = [
        *((_SECOND, partial(after_a_call, replay, checked, rng, cut)) for cut in [{}, *cuts]),
        (_OTHER.format("other input values, and a larger upstream gradient"), afresh),
        *((_OTHER.format(case), partial(changed, replay, changes)) for case, changes in cases),
    ]
    for note, prepare in variants:
        with suppress(Exception):  # a layer may refuse inputs that the user never gave it
            yield note, measure_gradients(prepare(), rng, quick=True)


def fails(again: Measurement) -> bool:
    return again.has_crashed or any(
        not c.row().error <= CLEAR or c.not_added for c in again.failures
    )


def _less_simple(replay: Replay, checked: list[str]) -> Iterator[tuple[str, Changes]]:
    """No tiny weights, no setting of 0 or 1, a mask that hides something, an id that repeats."""
    sizes: Changes = {}
    for tensor in (tensor for tensor in replay.tensors if tensor.name in checked):
        value, is_signed = tensor.value, changing.is_signed(tensor.value)
        size, usual = np.sqrt(np.mean(value**2)), max([2, *value.shape]) ** -0.5
        may_grow = is_signed or tensor.is_weight or names.is_weight(tensor.name)
        if (may_grow and 0 < size < usual / 3) or (is_signed and size > 5):
            sizes[tensor.name] = value * usual / size
    if sizes:
        yield f"{listed(list(sizes))} scaled to a size near 1, at which every path shows", sizes

    settings, held = changing.settings(replay), replay.held()
    own = {name: held[name] for name in settings if name in held and name not in _RATES}
    used = those_that_matter(replay, own)
    if own.keys() - {*used, *replay.plan.sources.values()}:
        used = []  # a number that only backward reads, such as 1 / temperature, would stay behind
    for name, number in settings.items():
        simple = (0, 0.5, 1, 2) if name not in held or names.is_drop_rate(name) else (0, 1)
        is_simple = number in simple or (abs(number) < 1e-3 and names.is_strength(name))
        if is_simple and (name in used if name in held else name not in _RATES):
            new = 1.7 if number > 1 else 0.3
            yield f"`{name}` = {new}", {name: new}
    values = changing.defaults(replay) | changing.values_of(replay)
    if off := [name for name, value in values.items() if value is False and names.is_mode(name)]:
        yield "training mode", dict.fromkeys(off, True)

    tables = [t.value for t in replay.tensors if t.value.ndim == 2 and t not in replay.arrays[:1]]
    tables += [t.value for t in replay.arrays[:1] if names.is_weight(t.name)]
    for name in (name for name in replay.names if np.size(values[name]) > 1):
        other = np.array(values[name])
        is_fresh = is_ids(values[name]) and len(np.unique(other)) == other.size
        if names.is_mask(name) and np.unique(other).tolist() in ([0], [1]):
            other.flat[-1] = not other.flat[-1]
            yield f"a `{name}` that hides something", {name: other}
        elif is_fresh and any(len(table) > max(other.max(), other.size) for table in tables):
            other.flat[-1] = other.flat[0]  # not if they are all the rows, as in a shuffle
            yield f"an id that is repeated in `{name}`", {name: other}
