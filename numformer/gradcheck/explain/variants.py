"""Changing one thing at a time, an axis, a setting or a weight, to see what the error does."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from numformer.gradcheck.explain.evidence import Evidence
from numformer.gradcheck.explain.sentences import IT, Diagnosis, cause
from numformer.gradcheck.measure.arrays import best_factor
from numformer.gradcheck.measure.comparison import Comparison
from numformer.gradcheck.measure.gradients import Measurement, measure_gradients
from numformer.gradcheck.replay.changing import Changes, changed, shortened, values_of
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import NotFinite
from numformer.support.arguments import is_float, is_ids, is_mask
from numformer.support.objects import reachable


def _measured(e: Evidence, changes: Changes) -> Comparison | None:
    """The same gradient after the changes, if the layer still runs and it is not all zero."""
    result = measure_gradients(changed(e.replay, changes), e.comparison.rng, quick=True)
    found = {c.tensor.name: c for c in result.comparisons if c.verdict in ("ok", "wrong")}
    return found.get(e.tensor.name)


def _is_cured(e: Evidence, changes: Changes) -> bool:
    again = _measured(e, changes)
    return again is not None and again.passed


def vanishing(e: Evidence) -> Iterator[str]:
    """A finding: the simpler cases in which the gradient is right."""
    first, values = e.replay.names[0], values_of(e.replay)
    found = []
    for cuts in zip(*(shortened(e.replay, slice(at, at + 1)) for at in range(8)), strict=True):
        axis = cuts[0][0]  # each row is tried, since one may be right by luck
        if all(_is_cured(e, cut) for _, cut in cuts[: np.shape(values[first])[axis]]):
            found.append(f"axis {axis} of `{first}` has length 1")
    for name, value in [(n, v) for n, v in values.items() if n not in (first, e.tensor.name)][:30]:
        choices: Changes = {}
        if isinstance(value, int | float):
            choices = {"1": type(value)(1), "0": type(value)(0)}
            if re.search("stride|step|tol|eps|^s$", name):  # at 0, a loop might never end
                del choices["0"]
            if "stride" in name:  # so that windows do not overlap
                choices |= {f"`{n}`": v for n, v in values.items() if type(v) is int and v > value}
        elif isinstance(value, np.ndarray) and value.dtype.kind in "bf":
            choices = {"all zeros": np.zeros_like(value), "all ones": np.ones_like(value)}
            if value.ndim and value.shape == value.shape[:1] * 2 and not is_mask(value):
                choices["the identity"] = np.eye(len(value))
        cures = (n for n, v in choices.items() if np.any(v != value) and _is_cured(e, {name: v}))
        found += [f"`{name}` is {cure}" for cure in cures][-1:]
    if found:
        yield f"{IT} is right when {', or when '.join(list(dict.fromkeys(found))[:3])}."


def ignored_gain(e: Evidence) -> Diagnosis | None:
    for name, value in values_of(e.replay).items() if e.like_output else []:
        is_a_row = is_float(value) and np.squeeze(value).shape == e.hand.shape[-1:] != e.hand.shape
        if is_a_row and not is_mask(value) and _is_cured(e, {name: np.ones_like(value)}):
            return cause("gain", name)
    return None


def constant_factor(e: Evidence) -> Diagnosis | None:
    """A name is put to the factor only if the two change together, or chance is ruled out."""
    factor = best_factor(e.hand[e.known], e.numeric[e.known])
    if not e.explained_by(factor * e.numeric):
        return None
    if abs(factor + 1) < 1e-4:
        return cause("sign")
    numbers = _numbers(e.replay)
    names = [name for name in numbers if math.isclose(factor, numbers[name], rel_tol=2e-5)]
    is_round = round(max(factor, 1 / factor), 4) % 1 == 0
    proved = [] if is_round else names
    trials = [cut for _, cut in shortened(e.replay, slice(-1))]
    trials += [{n: 0.9 * v} for n, v in values_of(e.replay).items() if isinstance(v, float)]
    for changes in trials[:20] if names and not e.tensor.is_wire else []:
        if again := _measured(e, changes):
            new, at = _numbers(again.replay), again.measured & ~again.on_kink
            now = best_factor(again.hand[at], again.numeric[at])
            names = [name for name in names if math.isclose(new.get(name, 0), now, rel_tol=1e-3)]
            proved = proved + [name for name in names if new[name] != numbers[name]]
    meaning = next((f", which is {name}" for name in names if name in proved), "")
    if not meaning and np.count_nonzero(e.known & ~e.numeric_is_zero) < 3:
        return None  # any one number is some multiple of any other
    return cause("factor", f"{factor:.{4 if abs(factor - 1) > 0.05 else 6}g}", meaning)


def _numbers(replay: Replay) -> dict[str, float]:
    """What a factor might be: a setting, a count or the root of a width, or 1 over that."""
    found: dict[str, float] = {}
    width = math.prod(replay.outputs[0].shape[-1:])
    for name, value in (values_of(replay) | {"output": replay.outputs[0]}).items():
        if isinstance(value, float):
            found |= {f"`{name}`": value, f"(1 - `{name}`)": 1 - value}
        elif type(value) is int and value > 1:
            found[f"sqrt(the width / `{name}`)"] = math.sqrt(width / value)
        elif isinstance(value, np.ndarray) and value.ndim and name in (*replay.names, "output"):
            found |= {f"the size of axis {a} of `{name}`": n for a, n in enumerate(value.shape)}
            found[f"the number of rows in `{name}`"] = math.prod(value.shape[:-1])
            found[f"the number of elements in `{name}`"] = value.size
            found[f"sqrt(the width of `{name}`)"] = math.sqrt(value.shape[-1])
            if is_ids(value) or is_mask(value):
                found[f"the count of non-zero `{name}`"] = int(np.count_nonzero(value))
                found[f"the share of non-zero `{name}`"] = np.count_nonzero(value) / value.size
    return found | {f"1 / {name}": 1 / value for name, value in found.items() if value}


def hidden_row(result: Measurement, rng: np.random.Generator) -> Diagnosis | None:
    """Does the failure go, once each row that a mask treats alike has an exception?"""
    for name, mask in values_of(result.replay).items():
        hides = np.ndim(mask) and (is_mask(mask) or is_float(mask) and np.isneginf(mask).any())
        for hidden in np.unique(mask[..., 0]) if hides and len(np.unique(mask)) > 1 else []:
            opened, rows = mask.copy(), (mask == hidden).all(-1)
            opened[..., 0][rows] = not hidden
            again = measure_gradients(changed(result.replay, {name: opened}), rng, quick=True)
            was_nan = isinstance(result.exception, NotFinite)
            if rows.any() and (again.passed or was_nan and hasattr(again.replay, "upstream")):
                return cause("hidden row", name, np.argwhere(rows)[0].tolist())
    return None


def left_over(result: Measurement, rng: np.random.Generator) -> Diagnosis | None:
    variant = result.replay.fresh_copy()
    lists = [(held, len(held)) for held in reachable(variant.roots) if isinstance(held, list)]
    variant.freeze()
    variant.forward(*variant.current_inputs())
    grown = [held for held, length in lists if len(held) > length > 0]
    variant.rewind()
    for held in grown:
        held.clear()
    variant.plan = replace(variant.plan, reading=None)  # it may now return something else
    is_cured = grown and measure_gradients(variant, rng, quick=True).passed
    return cause("left over") if is_cured else None
