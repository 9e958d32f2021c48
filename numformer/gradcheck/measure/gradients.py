"""One measurement: run a replay, and compare the gradient of every input and Parameter."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from numformer.core import named_layers
from numformer.gradcheck.measure.comparison import Comparison
from numformer.gradcheck.replay.calling import Unusable
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import BadOverride, Broken, Pass, is_stored
from numformer.gradcheck.replay.settle import settle
from numformer.gradcheck.replay.writes import differs
from numformer.support.arguments import scaled
from numformer.support.tracebacks import describe_in_layer, is_the_checkers

# Work is counted in elements measured, times the cost of a forward pass in small layers. It is
# never counted in seconds, so that a check gives the same report on every machine.
BUDGET = 16_000
SMALL = (1024, 256, 64, 8)  # the sizes up to which every element is measured, as the budget allows


@dataclass
class Measurement:
    replay: Replay
    first: Pass = field(default_factory=Pass)
    comparisons: list[Comparison] = field(default_factory=list)
    stored: dict[str, str] = field(default_factory=dict)  # "added", "overwritten" or "other"
    obstacle: str | None = None  # why nothing could be compared
    exception: Exception | None = None
    has_crashed: bool = False  # in backward. If forward does not run, the inputs may be at fault.

    @property
    def failures(self) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if not comparison.passed]

    @property
    def passed(self) -> bool:
        return not (self.obstacle or self.is_wrong)

    @property
    def is_wrong(self) -> bool:
        breaks_a_rule = self.replay.is_strict and self.first.modified
        return bool(self.failures or breaks_a_rule or self.has_crashed)


def measure_gradients(
    replay: Replay, rng: np.random.Generator, *, quick: bool = False
) -> Measurement:
    """`quick` relies on random directions: enough to see a mistake, though not to explain it."""
    result = Measurement(replay)
    try:
        if replay.plan.reading is None:
            settle(replay, rng)
        result.first = replay.start(rng)
        _check_repeatable(replay, result.first)
        result.comparisons = [
            Comparison(replay, tensor, gradient, rng)
            for tensor, gradient in result.first.gradients.items()
            if tensor.value.size
        ]
        _measure_rounding(result)
        _check_accumulation(result, rng)
    except BadOverride:
        raise
    except Exception as error:
        is_ours = isinstance(error, Unusable)
        result.obstacle = str(error) if is_ours else describe_in_layer(replay.stage, error)
        result.exception, result.comparisons = error, []
        is_excused = is_ours or isinstance(error, NotImplementedError) or is_the_checkers(error)
        result.has_crashed = (
            isinstance(error, Broken) or replay.stage == "backward" and not is_excused
        )

    sizes = [comparison.numeric.size for comparison in result.comparisons]
    allowance = 0 if quick else BUDGET / _cost(replay)
    small = next((s for s in SMALL if sum(n for n in sizes if n <= s) <= allowance), 1)
    for comparison in result.comparisons:
        if comparison.numeric.size <= small:
            comparison.measure_all()
        else:
            comparison.measure_sample(
                0 if quick else int(np.clip(allowance / len(sizes) / 2, 3, 48))
            )
    return result


def look_closer(failures: list[Comparison]) -> None:
    """Fill in the numeric gradients of tensors that failed, to give the diagnosis more to go on."""
    if not failures:
        return
    allowance = BUDGET / _cost(failures[0].replay)
    for comparison in sorted(failures, key=lambda failure: failure.numeric.size):
        if comparison.numeric.size <= min(allowance, 4096):
            allowance -= comparison.numeric.size
            comparison.measure_all()
        elif comparison.wrong.any():  # the row of one wrong element, at least
            width = np.atleast_1d(comparison.numeric).shape[-1]
            start = int(comparison.wrong.argmax()) // width * width
            comparison.measure(range(start, start + min(width, max(int(allowance) // 8, 4), 64)))
            allowance -= min(width, 64)


def _cost(replay: Replay) -> float:
    return len(named_layers(replay.layer)) + sum(t.value.size for t in replay.tensors) / 2000


def _check_repeatable(replay: Replay, first: Pass) -> None:
    for tensor in list(first.gradients)[:1] * 3:
        again = replay.output_at(tensor, ..., 0.0)
        size = np.abs(again[np.isfinite(again)]).max(initial=0)
        if differs(again, replay.flat_output) and not np.allclose(
            again, replay.flat_output, rtol=0, atol=100 * replay.precision * size
        ):
            raise Unusable(
                "forward gives another result each time, from randomness or state that cannot be "
                "wound back, so the gradient cannot be measured. Create any generator once, and "
                "keep it as an attribute."
            )


def _measure_rounding(result: Measurement) -> None:
    """Backward is linear in the upstream gradient, so scaling that changes only the rounding."""
    replay, factor = result.replay, 1.37
    gradients = replay.run(arguments=scaled(replay.arguments, factor)).gradients
    largest = max((comparison.largest_hand for comparison in result.comparisons), default=0)
    for comparison in result.comparisons:
        comparison.negligible = 1e-6 * largest
        again = gradients.get(comparison.tensor)
        if comparison.defect or again is None or np.shape(again) != comparison.hand.shape:
            continue
        gap = float(np.abs(again / factor - comparison.hand).max())
        own = comparison.largest_hand
        if replay.arguments and (gap < 1e-5 * own or max(gap, own) < comparison.negligible):
            comparison.jitter = 8 * gap  # any more than that is no rounding


def _check_accumulation(result: Measurement, rng: np.random.Generator) -> None:
    """Run again with something in every `.grad`. It should still be there afterwards."""
    sources = result.replay.plan.sources
    comparisons = [
        c
        for c in result.comparisons
        if not c.defect
        and (c.tensor.parameter or (c.tensor.place and is_stored(sources[c.tensor.name])))
    ]
    sizes = {c.tensor: max(c.largest_hand, 1e6 * c.jitter) or 1.0 for c in comparisons}
    before = {
        tensor: size * rng.uniform(1, 2, tensor.value.shape) for tensor, size in sizes.items()
    }
    after, left = result.replay.run(grads=before), []
    with suppress(Exception):  # its own `zero_grad` may miss one
        if not result.replay.is_strict and result.replay.clear():
            held = result.replay.held().items()
            left = [
                path for path, place in held if path in sources.values() and np.any(place.value)
            ]
    for comparison in comparisons:
        tensor = comparison.tensor
        allowed = 1e-5 * sizes[tensor] + comparison.jitter
        added = np.abs(after.gradients[tensor] - before[tensor] - comparison.hand) <= allowed
        replaced = np.abs(after.gradients[tensor] - comparison.hand) <= allowed
        if not (tensor.parameter and result.replay.is_strict):
            is_added = added.all() and sources.get(tensor.name) not in left
            way = "added" if is_added else "overwritten" if replaced.all() else "other"
            result.stored[tensor.name] = way
        elif not added.all():
            comparison.not_added = "overwritten" if (added | replaced).all() else "other"
