"""Trying small edits of the user's backward pass, until the gradients come out right."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import product, takewhile
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from numformer.gradcheck.explain.trace import Trace
from numformer.gradcheck.measure.arrays import best_factor
from numformer.gradcheck.measure.comparison import Comparison
from numformer.gradcheck.measure.gradients import Measurement, measure_gradients
from numformer.gradcheck.replay import changing
from numformer.gradcheck.replay.changing import Changes
from numformer.gradcheck.replay.names import is_rate
from numformer.gradcheck.replay.plan import STEP
from numformer.gradcheck.replay.taps import Edit, Site, by_template
from numformer.support.arguments import is_ids, is_numbers

# Edits by the kind of value, the smallest first. `_` is the expression, `$` any other value in
# reach, `#` an axis, and `@` what is assigned to. None drops a term, which may be meant.
_FORMS = {
    "i": ["$", "_ - 1", "_ + 1", "-_", "0", "-1"],
    "b": ["~_", "$", "$ > 0", "True"],
    "f": [
        *("@ + _", "$", "-_", "_.T", "_.swapaxes(-1, -2)", "_.copy()", "1", "1 - _", "1 / _"),
        *("_ ** 2", "_ * $", "_ / $", "_ + $", "_ - $", "np.sqrt(_)", "np.sign(_)", "abs(_)"),
        *("np.exp(_)", "np.tanh(_)", "np.flip(_, #)", "_.sum(#)", "_.sum(#, keepdims=True)"),
        *("_.mean(#, keepdims=True)", "_ * ($ > 0)", "_ * (1 - $)", "_ * (1 - $ ** 2)", "_ * ~$"),
    ],
    "loop": ["list(_)[::-1]"],
}
_PASS = re.compile("back|bwd|bprop|forward|fwd|loss|cost")
_SIZES = ["$", "np.sqrt($)", "len($)", "$.shape[-1]", "$.size", "np.sqrt($.shape[-1])"]
_MIXED_UP = {"mean": "sum", "sum": "mean", "sin": "cos", "cos": "sin", "max": "min", "min": "max"}


class Repair(NamedTuple):
    site: Site
    template: str
    mended: list[Comparison]


class Search:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.taps, self.result = trace, trace.taps, trace.result
        self.wrong = [c for c in self.result.failures if c.verdict != "not added"]
        self.excused: list[Comparison] = []  # wrong too, but for a cause that is known
        self.edits: dict[Site, Edit] = {}
        self.fixed = _sizes(trace.values)  # until another case changes them
        numbers = (site for site, values in trace.values.items() if is_numbers(values[0]))
        names = (site.target or site.text for site in numbers if site.target or not site.computes)
        self.reach = [name for name in dict.fromkeys(names) if "(" not in name]  # call nothing

    def repairs(self, passes: int) -> list[Repair]:
        """Edits, each with the gradients that it mends once those before it are made too."""
        found: list[Repair] = []
        while self.wrong and self._other_cases and len(found) < 3 and (best := self._best(passes)):
            found.append(best)
            self.edits[best.site] = by_template(best.template)
            self.wrong = [c for c in self.wrong if c not in best.mended]
        # An edit that changes a gradient and leaves it wrong may only be hiding the mistake.
        left = {c.tensor for c in self.wrong}
        return list(takewhile(lambda r: not left & self.trace.feeds.get(r.site, left), found))

    def _best(self, passes: int) -> Repair | None:
        best = None
        for site, template in self._candidates()[:passes]:
            edits = self.edits | {site: by_template(template)}
            mended = self.mended_by(edits)
            if len(mended) > len(best.mended if best else []) and self._holds(edits, mended):
                best = Repair(site, template, mended)
                if mended == self.wrong:
                    break
        return best

    def mended_by(self, edits: dict[Site, Edit]) -> list[Comparison]:
        """None are, if the edits change the output or spoil a gradient that was right."""
        made = self.taps.run(self.result.replay.run, edits)
        if not made or not np.array_equal(made.output, self.result.first.output):
            return []
        left = {c for c in self.result.comparisons if not c.accepts(made.gradients.get(c.tensor))}
        is_harmless = left <= {*self.wrong, *self.excused}
        return [c for c in self.wrong if c not in left and is_harmless]

    @cached_property
    def _other_cases(self) -> list[Changes]:
        """Other values, settings and sizes, so that a fit by chance is no repair."""
        replay, rng = self.result.replay, self.trace.rng
        checked = [c.tensor.name for c in self.result.comparisons]
        given = dict(zip(replay.names, replay.values, strict=True))
        cases = [changing.redrawn(replay, checked, rng) for _ in range(3)]
        cases.append({name: -x for name, x in cases[0].items() if changing.is_signed(x)})
        cases += [{name: np.roll(ids, 1)} for name, ids in given.items() if is_ids(ids)]
        settings = changing.settings(replay).items()
        is_step = any(source.startswith(STEP) for source in replay.plan.sources.values())
        cases += [{n: 0.7 * v or 0.3} for n, v in settings if not (is_step and is_rate(n))][:6]
        # Rows of labels that sum to 1 would not, once a class is cut off.
        rows = [name for name in given if np.ndim(given[name]) > 1 and name not in checked]
        sums = [(n, a) for n in rows for a in (0, -1) if np.allclose(np.sum(given[n], a), 1)]
        for _, cut in changing.shortened(replay, slice(-1)):
            cases += [cut] if all(np.allclose(cut[n].sum(axis), 1) for n, axis in sums) else []
        usable = []
        for changes in cases:
            if self._measured(changes, {}).comparisons:
                usable.append(changes)
                self.fixed &= _sizes(self.taps.log)
        return usable

    def _measured(self, changes: Changes, edits: dict[Site, Edit]) -> Measurement:
        variant = changing.changed(self.result.replay, changes)
        measure = partial(measure_gradients, variant, self.trace.rng, quick=True)
        return self.taps.run(measure, edits, variant)

    def _holds(self, edits: dict[Site, Edit], mended: list[Comparison]) -> bool:
        left = {c.tensor.name for c in (*self.wrong, *self.excused) if c not in mended}
        return all(
            again.comparisons and all(c.tensor.name in left for c in again.failures)
            for again in (self._measured(changes, edits) for changes in self._other_cases)
        )

    def _candidates(self) -> list[tuple[Site, str]]:
        """Lines of backward come before those of forward, and suspects before the rest."""
        trace, tensors, found = self.trace, {c.tensor for c in self.wrong}, []
        passes = [getattr(self.result.replay.method(which), "__name__", "") for which in (0, 1)]
        for site in (s for s in trace.values if s not in trace.forward and s not in self.edits):
            # A helper such as `sigmoid` may be right, and have other callers.
            is_a_pass = site.function in passes or _PASS.search(site.function)
            if is_a_pass and (site not in trace.feeds or trace.feeds[site] & tensors):
                order = self.taps.stages[site] == "forward", site in trace.cleared
                within = not site.is_constant, not site.target
                found += [((*order, rank, *within), site, t) for rank, t in self._at(site)]
        return [(site, template) for _, site, template in sorted(found, key=lambda each: each[0])]

    def _at(self, site: Site) -> Iterator[tuple[int, str]]:
        """The edits that make sense at this site, each with its rank."""
        old, found = self.trace.values[site][0], []
        is_number = is_numbers(old) and not isinstance(old, bool)
        kind = "loop" if site.is_looped_over else np.asarray(old).dtype.kind if is_number else ""
        if site.decides and len(self.trace.values[site]) == 1:
            return  # another branch is no repair
        for word in re.finditer(r"(?<=\.)\w+(?=\()", site.text) if site.is_whole else []:
            if other := _MIXED_UP.get(word[0]):
                yield 1, site.text[: word.start()] + other + site.text[word.end() :]
        values = self.trace.values[site]
        is_setting = type(old) is int and (site, 0, old) in self.fixed and len({*values}) == 1
        terms = re.split(" [+-] ", site.text)
        reach = (
            [] if site.is_constant and kind == "i" else [n for n in self.reach if n not in terms]
        )
        factors = (
            list(self._factors(site)) if kind == "f" or kind == "i" and site.is_constant else []
        )
        blanks = {
            "$": reach,
            "#": [str(axis) for axis in range(np.ndim(old) if is_number else 0)],
            "@": [site.target or ""],
        }

        def look(old: Any, frame: FrameType) -> Any:
            for rank, form in enumerate(_FORMS.get(kind, [])):
                if is_setting and form in ("_ - 1", "_ + 1", "0", "-1"):
                    continue  # it would fit this one value of the setting alone
                blank = next((blank for blank in blanks if blank in form), "")
                for other in blanks[blank] if blank else [""]:
                    with suppress(Exception):
                        template = form.replace(blank, other) if blank else form
                        new = np.asarray(by_template(template)(old, frame))
                        if blank != "$" or _may_stand_in(by_template(other)(old, frame), new, old):
                            is_literal = site.is_constant and not blank
                            found.append((rank, repr(new.item()) if is_literal else template))
            for factor in factors:
                found.extend(self._scalings(site, factor, frame))
            raise LookupError  # one look is enough, so this ends the pass

        if kind in _FORMS:
            self.taps.run(self.result.replay.run, {site: look})
            yield from found

    def _scalings(self, site: Site, factor: float, frame: FrameType) -> Iterator[tuple[int, str]]:
        """A factor is written as the size that it is. Only a round one is written as a number."""
        rank, old = _FORMS["f"].index("_ / $"), self.trace.values[site][0]
        operator, size = ("*", factor) if abs(factor) > 1 else ("/", 1 / factor)
        whole, fixed = round(size), {n for *_, n in self.fixed}
        # A size that no other case changes, or its root, may be this number. Then who can tell?
        if abs(size - whole) < 1e-5 and abs(whole) < 11 and not {abs(whole), whole**2} & fixed:
            number = f"{old * factor:.6g}" if site.is_constant else None
            yield (rank - 3, number) if number else (rank + 1, f"_ {operator} {whole}")
        for name, form in product(self.reach, _SIZES) if round(size, 5) != 2 else []:
            with suppress(Exception):
                if abs(by_template(text := form.replace("$", name))(None, frame) / size - 1) < 1e-5:
                    yield rank, f"_ {operator} {text}"

    def _factors(self, site: Site) -> Iterator[float]:
        """By what this value would have to be multiplied: backward is linear in most values."""
        run, doubled = self.result.replay.run, self.edits | {site: by_template("2 * _")}
        once, twice = self.taps.run(run, self.edits), self.taps.run(run, doubled)
        for c in self.wrong:
            with suppress(Exception):
                old, at = once.gradients[c.tensor], c.measured & ~c.on_kink
                factor = 1 + best_factor(
                    (c.numeric - old)[at], (twice.gradients[c.tensor] - old)[at]
                )
                if min(abs(factor), abs(factor - 1)) > 1e-6:
                    yield factor


def _sizes(log: dict[Site, list[Any]]) -> set[tuple[Site, int, int]]:
    """Each whole number, and the length of each axis, with where it was seen."""
    values = {s: v[0] for s, v in log.items() if is_numbers(v[0]) and not s.is_constant}
    shapes = {site: [v] if type(v) is int else np.shape(v) for site, v in values.items()}
    return {(site, axis, n) for site, shape in shapes.items() for axis, n in enumerate(shape)}


def _may_stand_in(other: Any, new: Any, old: Any) -> bool:
    """A size, a 0 or a 1 that happens to fit explains nothing. A large size costs memory."""
    if np.all(other == 0) or np.all(other == 1):
        return False
    if np.asarray(old).dtype.kind == "f":
        return new.shape == np.shape(old) and new.dtype.kind in "bf" and not isinstance(other, int)
    return bool(new.shape == np.shape(old) and new.dtype.kind in "bi" and abs(new).max() < 99)
