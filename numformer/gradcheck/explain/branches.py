"""The branches of the user's forward that these inputs never reach, and inputs that do."""

import ast
from collections.abc import Iterator
from typing import Any

import numpy as np

from numformer.gradcheck.measure.gradients import Measurement
from numformer.gradcheck.replay import changing, names
from numformer.gradcheck.replay.changing import Changes
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.taps import Site, Taps, tapped
from numformer.support.arguments import is_ids, is_numbers

Values = dict[ast.AST, list[Any]]  # of each expression: one for each turn of its loop


def never_reached(
    result: Measurement, rng: np.random.Generator
) -> tuple[list[Site], list[Changes]]:
    """Those expressions, and a few other inputs with which one of them takes each branch."""
    replay, reaching = result.replay, []
    with tapped(replay, result.first, work=10**7) as taps:
        sites = _one_sided(taps, replay.fresh_copy()) if taps.sites else []
        for changes in _other_inputs(result, rng) if sites else []:
            still = _one_sided(taps, changing.changed(replay, changes))
            if any(site in taps.log and site not in still for site in sites):
                reaching.append(changes)
    return sites, reaching[:4]


def _other_inputs(result: Measurement, rng: np.random.Generator) -> Iterator[Changes]:
    """Larger and smaller, with either sign; and for a loss, with the id that it ignores."""
    replay = result.replay
    arrays = {t.name: t.value for t in replay.arrays if t in result.first.gradients}
    for factor in (2, 0.3, 4, 0.03, 8, 16):
        yield {name: factor * x for name, x in arrays.items()}
        yield {name: factor * x * rng.choice([-1, 1], x.shape) for name, x in arrays.items()}
    values = changing.defaults(replay) | changing.values_of(replay)
    for name in (name for name in replay.names if replay.is_loss and is_ids(values[name])):
        for ignored in filter(names.is_ignored, values):
            yield {
                name: np.append(values[name].flat[:-1], values[ignored]).reshape(values[name].shape)
            }


def _one_sided(taps: Taps, replay: Replay) -> list[Site]:
    taps.run(lambda: replay.forward(*replay.current_inputs()), {}, replay)
    values: Values = {site.node: [] for site in taps.sites}
    values |= {site.node: log for site, log in taps.log.items()}
    return [site for site in taps.log if not _takes_each_branch(site, values)]


def _takes_each_branch(site: Site, values: Values) -> bool:
    node, statement, log = site.node, site.statement, values[site.node]
    if isinstance(statement, ast.If) and node is statement.test:
        bodies = [
            b for b in (statement.body, statement.orelse) if b and type(b[-1]) is not ast.Raise
        ]
        inside = [[n for line in body for n in ast.walk(line) if n in values] for body in bodies]
        return all(any(values[n] for n in nodes) for nodes in inside if nodes)
    parts = [values[n] for n in ast.iter_child_nodes(node) if values.get(n)]
    if not (isinstance(log[0], np.ndarray | np.generic) and all(is_numbers(p[0]) for p in parts)):
        return True
    bounds = [abs(part[0]) for part in parts if not np.ndim(part[0])]
    if any(0 < bound < 1e-3 or 12 < bound != 100 for bound in bounds):  # it guards against overflow
        return True
    if isinstance(node, ast.Compare):
        return site.decides or (any(map(np.any, log)) and not all(map(np.all, log)))
    function = ast.unparse(node.func).removeprefix("np.") if isinstance(node, ast.Call) else ""
    if function == "abs":
        return changing.is_signed(np.concatenate([np.ravel(value) for value in parts[0]]))
    is_choice = function in ("maximum", "minimum") or function.endswith("clip")
    return not is_choice or all(any(map(np.any, map(np.equal, log, part))) for part in parts)
