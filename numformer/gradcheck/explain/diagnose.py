"""From a failed measurement to its likely causes or, where none is certain, to what is known."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import numpy as np

from numformer.gradcheck.explain import fits, probes, variants
from numformer.gradcheck.explain.evidence import Evidence
from numformer.gradcheck.explain.locate import Wiring
from numformer.gradcheck.explain.repair import Search
from numformer.gradcheck.explain.sentences import IT, Diagnosis, cause
from numformer.gradcheck.explain.timing import other_moments
from numformer.gradcheck.explain.trace import Trace
from numformer.gradcheck.measure.comparison import Comparison
from numformer.gradcheck.measure.gradients import Measurement
from numformer.gradcheck.replay.plan import NotFinite
from numformer.gradcheck.replay.taps import shown, tapped
from numformer.support.checks import broadcasts
from numformer.support.errors import listed

# The first that fits is reported, so those that leave less to chance come first.
_EXPERIMENTS: list[Callable[[Evidence], Diagnosis | None]] = [
    *(fits.misplaced, probes.wrong_scaling, variants.constant_factor, probes.lost_rows),
    *(variants.ignored_gain, probes.missing_transpose, fits.rearranged, fits.lost_path),
    *(fits.loss_offset, fits.row_term, fits.misplaced_zeros, fits.slope),
]
_WORK = 1_500_000  # expressions evaluated in each search for a repair


class Explanation:
    """An experiment that the layer or its shapes rule out raises, and then simply does not fit."""

    def __init__(
        self, result: Measurement, wiring: Wiring | None, rng: np.random.Generator
    ) -> None:
        self.result, self.rng = result, rng
        self.causes: dict[Diagnosis, list[Comparison]] = {}  # with the gradients that each explains
        self.found: dict[str, list[Comparison]] = {}
        self.repairs: list[str] = []
        self.unmended = [failure for failure in result.failures if failure.verdict == "wrong"]
        if whole := _about_the_whole(result, wiring, rng):
            self.causes[whole] = []
        # Everything after the first wrong wire only inherits from it.
        wires = wiring.wrong if wiring else []
        for failure in [] if whole else wires[:1] or result.failures:
            e = Evidence(failure, [c for c in wires or result.failures if c is not failure], wiring)
            if diagnosis := _seen_directly(e, result) or _first_fit(e):
                self.causes.setdefault(diagnosis, []).append(failure)
        self.is_about_the_whole = whole is not None
        self.is_settled = bool(whole or wires and self.causes)

    def look_at_the_lines(self) -> None:
        if self.is_about_the_whole:
            return
        with tapped(self.result.replay, self.result.first, _WORK) as taps, suppress(Exception):
            trace = Trace(self.result, taps, self.rng)
            search = Search(trace)
            for moment, edits in other_moments(trace):
                if cured := search.mended_by(edits):
                    self.causes = {d: g for d, g in self.causes.items() if not {*g} & {*cured}}
                    self.causes[moment] = cured
                    self.unmended = [failure for failure in self.unmended if failure not in cured]
                    search.wrong = [failure for failure in search.wrong if failure not in cured]
                    search.excused += cured
            if self.unmended and (tiny := trace.tiny_numbers()):
                names = listed(sorted({site.text for site in tiny}))
                text = f"{IT} is right with {names} set to 0, so the passes differ there. If that "
                text += "only guards against a division by 0 or log(0), the error is harmless."
                self.found[text + shown(tiny)] = self.unmended
            for failure in self._unexplained():
                if failure.hand.size > 2 and (diagnosis := trace.lost_path(failure)):
                    self.causes.setdefault(diagnosis, []).append(failure)
            templates = {}
            for site, template, group in search.repairs(_WORK // taps.cost):
                templates[site] = template
                text = f"{IT} comes out right with this change{' too' if self.repairs else ''}:"
                self.repairs.append(f"{_about(group, text)}{shown([site], templates)}")
                self.unmended = [failure for failure in self.unmended if failure not in group]
            # Gradients whose suspects overlap probably share a mistake, and the fewest say most.
            suspects, seen = [(c, *trace.suspects(c)) for c in self.unmended[:6]], set[object]()
            for failure, sites, said in sorted(suspects, key=lambda each: len(each[1])):
                if 0 < len(lines := {site.statement for site in sites}) <= 10 and not lines & seen:
                    text = f"{IT} depends on these lines, which could not be shown to be right."
                    self.found[f"{text}{said}{shown(sites)}"] = [failure]
                    seen |= lines

    def try_other_cases(self) -> None:
        for failure in self._unexplained():
            for experiment in (variants.vanishing, probes.about_the_map):
                with suppress(Exception):
                    for text in islice(experiment(Evidence(failure, [], None)), 2):
                        self.found.setdefault(text, []).append(failure)

    def _unexplained(self) -> list[Comparison]:
        explained = [failure for group in self.causes.values() for failure in group]
        return [c for c in self.unmended if c not in explained and not self.is_settled][:4]

    def diagnoses(self, prefix: str) -> list[Diagnosis]:
        return [Diagnosis(d.kind, prefix + _about(g, d.text)) for d, g in self.causes.items()]

    def findings(self, prefix: str) -> list[str]:
        return [prefix + _about(group, text) for text, group in self.found.items()]


def _about_the_whole(
    result: Measurement, wiring: Wiring | None, rng: np.random.Generator
) -> Diagnosis | None:
    """Causes beside which the numbers could look like anything."""
    if wiring and wiring.reused:
        return cause("reused layer", listed(wiring.reused))
    if result.first.modified and result.replay.is_strict:
        return cause("in place")
    if wiring and wiring.skipped:
        return cause("skipped child", listed(wiring.skipped))
    if "non-broadcastable output" in str(result.exception) and result.replay.stage == "backward":
        return cause("shape/sum", "The right side of that update has more axes than the left.")
    is_numeric = result.failures or isinstance(result.exception, NotFinite)
    for experiment in (
        variants.hidden_row,
        variants.left_over,
        probes.swapped_upstream,
        probes.extra_term,
    ):
        with suppress(Exception):
            if is_numeric and (diagnosis := experiment(result, rng)):
                return diagnosis
    return None


def _seen_directly(e: Evidence, result: Measurement) -> Diagnosis | None:
    verdict, given = e.comparison.verdict, np.asarray(e.comparison.given)
    if e.comparison.not_added == "overwritten":
        return cause("overwritten")
    if verdict == "not finite":
        return cause("not finite")
    if verdict == "wrong shape":
        is_wider = broadcasts(e.hand.shape, given.shape) and given.size > e.hand.size
        wider = cause("shape/sum", f"{IT} has shape {given.shape}, not {e.hand.shape}.")
        return _first_fit(e) or (wider if is_wider else cause("shape", given.shape, e.hand.shape))
    if verdict == "missing":
        return cause("missing/input" if e.is_input else "missing")
    # If an input's gradient is all zeros too, the cause may well lie further up.
    zeros = [c for c in result.failures if c.verdict == "wrong" and not c.hand.any()]
    if e.comparison in zeros and all(c.tensor.is_weight for c in zeros):
        return cause("missing")
    return cause("redrawn mask") if verdict == "wrong" and result.first.backward_drew else None


def _first_fit(e: Evidence) -> Diagnosis | None:
    has_values = e.comparison.verdict == "wrong" and e.hand.any()
    for experiment in _EXPERIMENTS if has_values else [fits.misplaced]:
        with suppress(Exception):
            if diagnosis := experiment(e):
                return diagnosis
    return None


def _about(group: list[Comparison], text: str) -> str:
    if not group:
        return text
    link = "handed to" if group[0].tensor.is_wire else "of each of" if len(group) > 1 else "of"
    return text.replace(IT, f"The gradient {link} {listed([c.tensor.name for c in group])}")
