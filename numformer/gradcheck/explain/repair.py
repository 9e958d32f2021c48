"""Trying small edits of the user's backward pass, until the gradients come out right."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from numformer.gradcheck.explain.trace import Trace
from numformer.gradcheck.measure.arrays import best_factor
from numformer.gradcheck.measure.comparison import Comparison
from numformer.gradcheck.measure.gradients import measure_gradients
from numformer.gradcheck.replay.changing import changed, shortened
from numformer.gradcheck.replay.taps import Edit, Site, by_template
from numformer.support.arguments import is_mask, is_numbers

# Edits by the kind of value, the smallest first. `_` is the expression, `$` any other value in
# reach, `#` an axis, `@` what is assigned to, and `?` a factor that is fitted.
_FORMS = {
    "i": ["$", "_ - 1", "_ + 1", "-_", "0", "-1", "?"],
    "b": ["~_", "$", "$ > 0", "True"],
    "f": [
        *("@ + _", "$", "-_", "_.T", "_.swapaxes(-1, -2)", "_.copy()", "0", "1", "1 - _", "1 / _"),
        *("_ ** 2", "_ * $", "_ / $", "?", "_ + $", "_ - $", "np.sqrt(_)", "np.sign(_)", "abs(_)"),
        *("np.exp(_)", "np.tanh(_)", "np.flip(_, #)", "_.sum(#)", "_.sum(#, keepdims=True)"),
        *("_.mean(#, keepdims=True)", "_ * ($ > 0)", "_ * (1 - $)", "_ * (1 - $ ** 2)", "_ * ~$"),
    ],
    "loop": ["list(_)[::-1]"],
}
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
        numbers = (site for site, values in trace.values.items() if is_numbers(values[0]))
        names = (site.target or site.text for site in numbers if site.target or not site.computes)
        self.reach = [name for name in dict.fromkeys(names) if "(" not in name]  # call nothing

    def repairs(self, passes: int) -> list[Repair]:
        """Edits, each with the gradients that it mends once those before it are made too."""
        found: list[Repair] = []
        while self.wrong and len(found) < 3 and (best := self._best(passes)):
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

    def _holds(self, edits: dict[Site, Edit], mended: list[Comparison]) -> bool:
        """On other inputs and another upstream gradient, so that a fit by chance is no repair."""
        variant, rng = self.result.replay.fresh_copy(), self.trace.rng
        variant.move_inputs([c.tensor.name for c in self.result.comparisons], rng)
        again = self.taps.run(partial(measure_gradients, variant, rng, quick=True), edits)
        names = {c.tensor.name for c in mended}
        # Two sizes may be equal by chance, so an edit of a whole number must hold at other sizes.
        of_a_size = any(type(self.trace.values[site][0]) is int for site in edits)
        replay = self.result.replay
        others = [cut for _, cut in shortened(replay, slice(-1))] if of_a_size else []
        # A small move leaves ids as they are, and every comparison on the side where it was.
        given = zip(replay.names, replay.values, strict=True)
        others += [{n: np.roll(x, 1)} for n, x in given if np.ndim(x) and not is_mask(x)][:4]
        for changes in others:
            measure = partial(measure_gradients, changed(replay, changes), rng, quick=True)
            if names & {c.tensor.name for c in self.taps.run(measure, edits).failures}:
                return False
        return names <= {c.tensor.name for c in again.comparisons if c.passed}

    def _candidates(self) -> list[tuple[Site, str]]:
        """Lines of backward come before those of forward, and suspects before the rest."""
        trace, tensors, found = self.trace, {c.tensor for c in self.wrong}, []
        for site in (s for s in trace.values if s not in trace.forward and s not in self.edits):
            if site not in trace.feeds or trace.feeds[site] & tensors:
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
        reach = [] if site.is_constant and kind == "i" else self.reach
        blanks = {
            "$": reach,
            "#": [str(axis) for axis in range(np.ndim(old) if is_number else 0)],
            "@": [site.target or ""],
        }

        def look(old: Any, frame: FrameType) -> Any:
            for rank, form in enumerate(_FORMS.get(kind, [])):
                blank = next((blank for blank in blanks if blank in form), "")
                for other in blanks[blank] if blank else [""]:
                    with suppress(Exception):
                        template = form.replace(blank, other) if blank else form
                        new = np.asarray(by_template(template)(old, frame))
                        if blank != "$" or _may_stand_in(by_template(other)(old, frame), new, old):
                            is_literal = site.is_constant and not blank
                            found.append((rank, repr(new.item()) if is_literal else template))
            raise LookupError  # one look is enough, so this ends the pass

        if kind in _FORMS:
            self.taps.run(self.result.replay.run, {site: look})
            yield from found
        if "?" in _FORMS.get(kind, []) and (kind == "f" or site.is_constant):
            for factor in self._factors(site):
                if site.is_constant:  # a new number is a smaller edit than a new factor
                    yield _FORMS["f"].index("1 / _"), f"{factor * old:.7g}"
                else:
                    yield _FORMS["f"].index("?"), f"_ * {factor:.7g}"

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


def _may_stand_in(other: Any, new: Any, old: Any) -> bool:
    """A size that happens to be the missing factor explains nothing. A large one costs memory."""
    if np.asarray(old).dtype.kind == "f":
        return new.shape == np.shape(old) and new.dtype.kind in "bf" and not isinstance(other, int)
    return bool(new.shape == np.shape(old) and new.dtype.kind in "bi" and abs(new).max() < 99)
