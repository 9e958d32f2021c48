"""Following a wrong gradient through the user's own lines.

Nudging a value of forward gives its true gradient. Nudging a value of backward shows what it
feeds. Together they say which values of backward are right, and between which the mistake lies.
"""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.gradcheck.explain.sentences import Diagnosis, cause
from numformer.gradcheck.measure.arrays import best_factor
from numformer.gradcheck.measure.comparison import Comparison
from numformer.gradcheck.measure.gradients import Measurement, measure_gradients
from numformer.gradcheck.replay.taps import Site, Taps, by_template, shown
from numformer.support.arguments import is_float, is_numbers

STEP = 1e-6


class Trace:
    def __init__(self, result: Measurement, taps: Taps, rng: np.random.Generator) -> None:
        self.result, self.replay, self.taps, self.rng = result, result.replay, taps, rng
        self.values = taps.log  # of each site in a plain pass: one for each turn of its loop
        self.forward: list[Site] = []  # the values that reach the output
        self.feeds: dict[Site, set[object]] = {}  # the sites and tensors that the others reach
        for site, values in self.values.items():
            if is_float(values[0]) or site.target and is_numbers(values[0]):
                if (fed := self._follow(site)) is None:
                    self.forward += [site] if is_float(values[0]) else []
                elif fed:
                    self.feeds[site] = fed
        self.right = self._true_gradients()  # a value of backward -> whose gradient it is
        # A name that is merely read may be the right gradient of the wrong thing.
        proved: set[object] = {site for site in self.right if site.computes}
        proved |= {c.tensor for c in result.comparisons if c.verdict == "ok"}
        self.cleared = {site for site, fed in self.feeds.items() if proved & {site, *fed}}
        # A line that several layers run may be right for the last layer alone.
        for site in [s for s in self.feeds if s in self.cleared - proved and self.values[s][1:]]:
            if (fed := self._follow(site, len(self.values[site]) - 1)) and not fed & proved:
                self.cleared.remove(site)

    def _follow(self, site: Site, start: int = 0) -> set[object] | None:
        """What changes if the site is nudged from this turn on; None if the output does."""

        def nudged(value: Any, _: object) -> Any:
            nudge = self.rng.uniform(0.1, 0.2, np.shape(value) or None)
            return value + nudge if self.taps.turn(site) >= start else value

        made, first = self.taps.run(self.replay.run, {site: nudged}), self.result.first
        if not made or _differ(made.output, first.output):
            return None if made else set()
        now: dict[Any, Any] = {s: log[-1] for s, log in self.taps.log.items()} | made.gradients
        then = {s: log[-1] for s, log in self.values.items()} | first.gradients
        return {site, *(key for key in then if _differ(then[key], now.get(key)))}

    def _true_gradients(self) -> dict[Site, Site]:
        """In a loop, both the first and the last value must be the gradient of something."""
        origins: dict[int, dict[Site, Site]] = {0: {}, -1: {}}
        # Not `-x`, as in a sigmoid: a lost sign would make a value its true gradient.
        made = [site for site in self.forward if site.computes and not site.is_a_negation]
        for site in (site for site in made if np.ndim(self.values[site][0])):
            for turn in {0, len(self.values[site]) - 1}:
                directions = self.rng.standard_normal((2, *np.shape(self.values[site][turn])))
                true = [self._slope_at(site, turn, direction) for direction in directions]
                for end, other in ((end, other) for end in origins for other in self.feeds):
                    value = self.values[other][end]
                    fits = is_float(value) and np.shape(value) == directions.shape[1:]
                    if fits and _same(directions.reshape(2, -1) @ value.ravel(), true):
                        origins[end].setdefault(other, site)
        return {
            site: origins[0][site]
            for site in self.feeds
            if all(site in o for o in origins.values())
        }

    def _slope_at(self, site: Site, turn: int, direction: Array) -> float:
        """The slope of the loss as one value of forward moves."""

        def output(step: float) -> Any:
            def moved(value: Any, _: object) -> Any:
                return value + step * direction if self.taps.turn(site) == turn else value

            unmoved = partial(self.replay.output_at, self.replay.tensors[0], ..., 0.0)
            return self.taps.run(unmoved, {site: moved})

        return float(np.nan_to_num(output(STEP) - output(-STEP)) @ self.replay.flat_upstream) / (
            2 * STEP
        )

    def _slopes(
        self, wrong: Comparison, directions: Array, *cut: Site, past: Site | None = None
    ) -> Array:
        """Slopes as a tensor moves, while the `cut` sites stand still, or move as `past` does."""

        def held_back(site: Site, *_: object) -> Any:
            turn = self.taps.turn(site)
            change = self.taps.log[past][turn] - self.values[past][turn] if past else 0
            return self.values[site][turn] + change

        edits = {site: partial(held_back, site) for site in cut}
        shifts = [step * direction for direction in directions for step in (STEP, -STEP)]
        changes = [self.taps.run(partial(wrong.differences.change, ..., s), edits) for s in shifts]
        return np.subtract(changes[::2], changes[1::2]) / (2 * STEP)

    def lost_path(self, wrong: Comparison) -> Diagnosis | None:
        """Give forward a flaw, and see whether the hand-written gradient then fits it."""
        directions = self.rng.standard_normal((4, *wrong.hand.shape))
        true = self._slopes(wrong, directions)
        gap = directions.reshape(4, -1) @ wrong.hand.ravel() - true
        reached = [s for s in self.forward if _differ(self.values[s][-1], self.taps.log[s][-1])]
        reached.sort(key=lambda site: (len(self.values[site]), not site.computes))
        parts = {site: true - self._slopes(wrong, directions, site) for site in reached}
        # Paths that cancel, as through a softmax's maximum, would not once another is cut.
        idle = [site for site in reached if _same(true - parts[site], true)]
        held = idle if idle and _same(self._slopes(wrong, directions, *idle), true) else []
        if held:
            parts = {site: true - self._slopes(wrong, directions, site, *held) for site in reached}
        some = [site for site in reached if site not in idle and not _same(parts[site], true)]
        groups = [*combinations(some, 1), *combinations(some, 2)]
        for group in sorted(groups, key=lambda group: len(self.values[group[-1]])):
            # Two sites on one path would count it twice, so cut both to be sure.
            is_likely = _same(-sum(parts[site] for site in group), gap)
            if is_likely and _same(self._slopes(wrong, directions, *group, *held) - true, gap):
                texts = " and ".join(f"`{site.text}`" for site in group)
                return cause("not summed/lines", texts, shown(group))
        for site, past in (
            (site, past) for site in reached for past in reached if site.holds(past)
        ):
            fits = np.shape(self.values[past][0]) == np.shape(self.values[site][0])
            if fits and _same(self._slopes(wrong, directions, site, past=past) - true, gap):
                return cause("skipped step", past.text, site.text, shown([site]))
        for site in some:
            if _same((factor := best_factor(gap, parts[site])) * parts[site], gap):
                return cause("factor/path", factor + 1, site.text, shown([site]))
        return None

    def tiny_numbers(self) -> list[Site]:
        """The likes of the 1e-7 in `log(p + 1e-7)`, if all is right without them."""
        numbers = [(s, log[0]) for s, log in self.values.items() if type(log[0]) is float]
        tiny = [site for site, number in numbers if 0 < number < 1e-3 and not site.computes]
        measure = partial(measure_gradients, self.replay.fresh_copy(), self.rng, quick=True)
        is_cured = tiny and self.taps.run(measure, dict.fromkeys(tiny, by_template("0.0"))).passed
        return tiny if is_cured else []

    def suspects(self, wrong: Comparison) -> tuple[list[Site], str]:
        """What feeds this gradient and nothing that is right; and what is known to come before."""
        feeding = [site for site, fed in self.feeds.items() if wrong.tensor in fed]
        sites = [site for site in feeding if site not in self.cleared]
        direction = self.rng.standard_normal((1, *wrong.hand.shape))
        gap = np.vdot(direction, wrong.hand) - self._slopes(wrong, direction)[0]
        moves = {
            s: self.values[s][0] - self.taps.log[s][0] for s in self.forward if s in self.taps.log
        }
        said = ""
        for site in (site for site in sites if len(self.values[site]) == 1):
            if origin := self._would_mend(site, wrong, moves, direction, gap):
                sites = [other for other in sites if site in {other, *self.feeds[other]}]
                said = f" It is right once `{site.name}` is the gradient of `{origin.name}`."
                said *= _differ(self.values[site][0], wrong.hand)  # or that goes without saying
                break
        sites = [s for s in sites if (s.target or not s.is_a_name) and np.any(self.values[s][-1])]
        for site in [s for s in self.right if s.target and s in feeding][-1:]:
            said += f" `{site.name}` in line {site.node.lineno} is the true gradient of"
            said += f" `{self.right[site].name}` in line {self.right[site].node.lineno}."
        return sites, said

    def _would_mend(
        self, site: Site, wrong: Comparison, moves: dict[Site, Any], direction: Array, gap: float
    ) -> Site | None:
        """The value of forward whose true gradient, put at `site`, would make the gradient right.

        If all after `site` is right, a nudge there moves the gradient as the tensor moves that
        value of forward: the two maps are each other's transposes.
        """
        value = self.values[site][0]
        nudge = self.rng.standard_normal(np.shape(value))
        made = self.taps.run(self.replay.run, {site: lambda value, _: value + nudge})
        for origin, move in moves.items() if made and nudge.size > 1 else []:
            if np.shape(move) == nudge.shape and len(self.values[origin]) == 1:
                moved = np.vdot(made.gradients[wrong.tensor] - wrong.hand, direction)
                if _same(np.vdot(nudge, move / STEP), moved) and _same(
                    np.vdot(value, move / STEP) - self._slope_at(origin, 0, move / STEP), gap
                ):
                    return origin
        return None


def _same(one: Any, other: Any) -> bool:
    return bool(np.linalg.norm(one - other) < 1e-4 * np.linalg.norm(other) > 1e-12)


def _differ(one: Any, other: Any) -> bool:
    return is_float(one) and not np.array_equal(one, other, equal_nan=True)
