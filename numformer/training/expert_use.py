"""How evenly a run's experts are used, in words."""

from collections import deque

import numpy as np

from numformer.core import Array, Layer
from numformer.model.balancing import mixtures_in

_STEPS = 20  # of which the mean is shown


class ExpertUse:
    """For a model with no experts, it has nothing to say."""

    def __init__(self, model: Layer) -> None:
        self.layers = mixtures_in(model)
        self.latest: deque[Array] = deque(maxlen=_STEPS)

    def add_step(self) -> None:
        usages = [layer.usage for layer in self.layers if layer.usage is not None]
        if usages:  # a step on rewards that are all equal runs no forward
            self.latest.append(np.array(usages))

    def brief(self) -> str:
        """The most used expert of any layer, against an even share."""
        if not self.latest:
            return ""
        usage = np.mean(self.latest, axis=0)  # (layers, E)
        return f"busiest expert {usage.max() / usage.mean():.1f}x"

    def lines(self) -> list[str]:
        if not self.latest:
            return []
        usage = np.mean(self.latest, axis=0)
        lines = [f"Tokens that chose each expert, where even would be {usage.mean():.0%}:"]
        for number, shares in enumerate(usage, 1):
            lines.append(f"  layer {number}:" + "".join(f"{share:5.0%}" for share in shares))
        return lines
