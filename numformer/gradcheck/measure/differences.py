"""Finite differences that choose their own step, and know how far they can be trusted.

    slope = (loss(x + h) - loss(x - h)) / 2h

A step that is too long sees the curve bend, or crosses a kink. One that is too short divides
rounding noise by almost nothing. Both errors are measured here, and their sum is the `doubt`.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Tensor

FIRST_STEP = 1e-5  # as a share of the tensor's spread, or of 1 if that is less
SETTLED = 1e-7  # a relative doubt at which looking for a better step stops


@dataclass(frozen=True)
class Slope:
    value: float
    bend: float = 0.0  # the doubt that comes from curvature and kinks
    noise: float = 0.0  # the doubt that comes from rounding

    @property
    def doubt(self) -> float:
        return self.bend + self.noise


class Differences:
    """Slopes of a replay's loss as `tensor.value[where]` moves along `direction`."""

    def __init__(self, replay: Replay, tensor: Tensor, rng: np.random.Generator) -> None:
        self.replay, self.tensor, self.rng = replay, tensor, rng
        value = tensor.value.ravel()[:: tensor.value.size // 4096 + 1]
        value = value[np.isfinite(value)] if np.isfinite(value).any() else np.ones(1)
        size = float(np.median(np.abs(value)))
        spread = float(np.median(np.abs(value - np.median(value))))
        spread = spread or size or float(np.abs(value).max()) or 1.0
        # Layers bend either on the scale of their input (a norm) or on a scale of 1 (tanh).
        self.short, self.long = max(min(spread, 1.0), 1e-6 * size), max(spread, 1.0)

    def change(self, where: Any, shift: Array | float) -> float:
        """How much the loss changes. Outputs are subtracted first, so unmoved ones add no noise."""
        output, base = self.replay.output_at(self.tensor, where, shift), self.replay.flat_output
        return float(np.where(output == base, 0, output - base) @ self.replay.flat_upstream)

    def central(self, where: Any, direction: Array | float, step: float) -> float:
        ahead, behind = self.change(where, step * direction), self.change(where, -step * direction)
        return (ahead - behind) / (2 * step)

    def slope(self, where: Any, direction: Array | float, claimed: float, slack: float) -> Slope:
        """The slope. If a first estimate is within `slack` of `claimed`, no more work is done."""
        step = FIRST_STEP * self.short
        ahead, behind = self.change(where, step * direction), self.change(where, -step * direction)
        first = (ahead - behind) / (2 * step)
        if abs(first - claimed) < slack:
            return Slope(first)
        floor = 5 * np.finfo(float).eps * self.replay.loss_size / step
        if max(abs(first), 1e4 * abs(claimed)) < floor < 1e-8 * self.replay.loss_size:
            return Slope(first, noise=float(floor))  # a true zero, and both sides say so
        if ahead == behind == 0 and abs(claimed) < 1e-5 * min(self.replay.loss_size, 1):
            return Slope(0.0, noise=abs(claimed))  # saturated: too slight to move the output

        best = self._estimate(where, direction, step, (ahead, behind))
        if best.bend > best.noise:
            for _ in range(7):  # shorten the step until the bend is out of sight
                if best.doubt <= SETTLED * abs(best.value):
                    break
                step /= 10
                other = self._estimate(where, direction, step)
                if other.doubt < best.doubt / 2 or not _consistent(other, best):
                    best = other
                if other.noise >= other.bend:
                    break
            return best
        while step < 0.03 * self.long and best.doubt > max(SETTLED * abs(best.value), slack):
            # Lengthen the step to rise above the noise, as long as the answer stays the same.
            step *= 10 if best.doubt > 1e-2 * abs(best.value) else 5
            other = self._estimate(where, direction, step)
            if other.doubt >= best.doubt or not _consistent(other, best):
                break
            best = other
        return best

    def _estimate(
        self,
        where: Any,
        direction: Array | float,
        h: float,
        known: tuple[float, float] | None = None,
    ) -> Slope:
        """One estimate from the loss at -2h, -h, h and 2h."""
        ahead, behind = known or (self.change(where, s * direction) for s in (h, -h))
        far_ahead, far_behind = (self.change(where, s * direction) for s in (2 * h, -2 * h))
        near, far = (ahead - behind) / (2 * h), (far_ahead - far_behind) / (4 * h)
        # The right slope minus the left one shrinks with h on a curve, but not at a kink.
        kink = 2 * (ahead + behind) / h - (far_ahead + far_behind) / (2 * h)
        bend = 3 * (abs(near - far) + abs(kink))
        if not math.isfinite(bend):
            return Slope(0.0, bend=math.inf)
        value = near + (near - far) / 3  # Richardson: the h^2 errors of the two cancel
        noise = self.noise / h
        # Rounding alone makes some apparent bend; only what exceeds it tells of the curve.
        if bend < 4 * noise:
            return Slope(value, noise=max(noise, bend))
        return Slope(value, bend, noise)

    @cached_property
    def noise(self) -> float:
        """A bound on the rounding error of the loss, measured: the layer may use float32 inside."""
        replay, size = self.replay, self.replay.loss_size
        if replay.float32_noise is None:
            # Float32 can swallow a small tensor's steps whole, so ask other tensors as well.
            inputs, parameters = list(replay.float_inputs.values()), replay.weights
            tensors = dict.fromkeys(inputs[:1] + parameters[:1] + parameters[-1:])
            probes = [Differences(replay, t, self.rng) for t in tensors if t.value.size]
            jitters = [probe._jitter(FIRST_STEP * probe.long) for probe in probes]
            replay.float32_noise = max(
                (j for j in jitters if 1e-9 * size < j < 1e-6 * size), default=0
            )
        candidates = [replay.precision * size, replay.float32_noise]
        candidates.append(self._jitter(FIRST_STEP * self.short))
        if self.long > 30 * self.short:
            jitter = self._jitter(FIRST_STEP * self.long)
            candidates += [jitter] if jitter < 1e-6 * size else []  # any more is real bending
        return 5 * float(np.nanmax(candidates))

    def _jitter(self, length: float) -> float:
        """How far the loss strays from a smooth curve, over a very short stretch."""
        direction = self.rng.uniform(-1, 1, self.tensor.value.shape)
        points = np.sort(self.rng.uniform(0.2, 1, 11))  # to one side, in case we stand on a kink
        changes = np.array([self.change(..., length * point * direction) for point in points])
        if not np.isfinite(changes).all():
            return math.nan
        powers = np.vander(points - 0.6, 4)
        smooth = powers @ np.linalg.lstsq(powers, changes, rcond=None)[0]
        return float(np.linalg.norm(changes - smooth)) / math.sqrt(len(points) - 4)


def _consistent(one: Slope, other: Slope) -> bool:
    return abs(one.value - other.value) <= one.doubt + other.doubt
