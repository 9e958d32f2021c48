"""The branches of the user's forward that these inputs never reach, and inputs that do."""

import ast
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from numformer.gradcheck.measure.gradients import Measurement
from numformer.gradcheck.replay import changing, names
from numformer.gradcheck.replay.changing import Changes
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.taps import Site, Taps, tapped
from numformer.support.arguments import is_ids, is_numbers

_CHOICES = ("np.maximum", "np.minimum", "max", "min")
_EQUALS = (ast.Eq, ast.NotEq)
Values = dict[ast.AST, list[Any]]  # of each expression: one for each turn of its loop


def never_reached(
    result: Measurement, rng: np.random.Generator
) -> tuple[list[Site], list[Changes]]:
    """Those expressions, and a few other inputs with which one of them takes another branch."""
    replay, reaching = result.replay, []
    with tapped(replay, result.first, work=10**7) as taps:
        first = _taken(taps, replay.fresh_copy()) if taps.sites else {}
        sites = [site for site, branches in first.items() if not all(branches)]
        for changes in _other_inputs(result, rng) if sites else []:
            now = _taken(taps, changing.changed(replay, changes))
            if any(any(map(operator.gt, now.get(site, ()), first[site])) for site in sites):
                reaching.append(changes)
    return sites, reaching[:4]


def _other_inputs(result: Measurement, rng: np.random.Generator) -> Iterator[Changes]:
    """Larger and smaller, with either sign; and for a loss, with the id that it ignores."""
    replay = result.replay
    arrays = {t.name: t.value for t in replay.tensors if t in result.first.gradients}
    for factor in (-1, 2, 0.3, 4, 0.03, 8, 16, 64):
        yield {name: factor * x for name, x in arrays.items()}
        yield {name: factor * x * rng.choice([-1, 1], x.shape) for name, x in arrays.items()}
    values = changing.defaults(replay) | changing.values_of(replay)
    for name in (name for name in replay.names if replay.is_loss and is_ids(values[name])):
        for ignored in filter(names.is_ignored, values):
            yield {
                name: np.append(values[name].flat[:-1], values[ignored]).reshape(values[name].shape)
            }


def _taken(taps: Taps, replay: Replay) -> dict[Site, list[bool]]:
    taps.run(lambda: replay.forward(*replay.current_inputs()), {}, replay)
    values: Values = {site.node: [] for site in taps.sites}
    values |= {site.node: log for site, log in taps.log.items()}
    return {site: _branches(site, values) for site in taps.log}


def _branches(site: Site, values: Values) -> list[bool]:
    """For each branch of an `if`, a comparison, `abs`, `clip` or `maximum`: was it taken?"""
    node, test, log = site.node, site.statement, values[site.node]
    if isinstance(test, ast.If) and node is test.test:
        bodies = [
            body for body in (test.body, test.orelse) if body and type(body[-1]) is not ast.Raise
        ]
        inside = [[n for line in body for n in ast.walk(line) if n in values] for body in bodies]
        return [any(values[n] for n in nodes) for nodes in inside if nodes]
    parts = [values[n] for n in ast.iter_child_nodes(node) if values.get(n)]
    if not (
        isinstance(log[0], np.ndarray | np.generic | float) and all(is_numbers(p[0]) for p in parts)
    ):
        return []
    # A bound such as 1e-7 or 500 only guards against log(0) or overflow, and is not to be met.
    bounds = [1 if np.ndim(part[0]) else abs(part[0]) for part in parts]
    if any(0 < bound < 1e-3 for bound in bounds) or site.decides:
        return []
    if isinstance(node, ast.Compare) and (max([0, *bounds]) <= 12 or type(node.ops[0]) in _EQUALS):
        return [any(map(np.any, log)), not all(map(np.all, log))]
    function = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
    if function in ("abs", "np.abs"):
        return [any(np.any(sign * value > 0) for value in parts[0]) for sign in (-1, 1) if parts]
    parts = [part for part, bound in zip(parts, bounds, strict=True) if bound <= 12]
    is_choice = (
        function in _CHOICES and len(getattr(node, "args", ())) == 2 or function.endswith("clip")
    )
    return [any(map(np.any, map(np.equal, log, part))) for part in parts if is_choice]
