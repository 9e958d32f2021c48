"""How long a run goes on."""

import math
from dataclasses import dataclass

from numformer.support.errors import InputError


@dataclass(frozen=True)
class Budget:
    unit: str  # "steps", "epochs" or "minutes"
    amount: float

    def __post_init__(self) -> None:
        if self.unit not in ("steps", "epochs", "minutes") or not 0 < self.amount < math.inf:
            raise InputError(f"{self} is no budget: give steps, epochs or minutes above 0")

    def __str__(self) -> str:
        return f"--{self.unit} {self.amount:.10g}"

    def progress(self, steps: int, steps_per_epoch: int, seconds: float) -> float:
        """0 at the start, and 1 or more when the budget is spent."""
        spent = {"steps": steps, "epochs": steps / steps_per_epoch, "minutes": seconds / 60}
        return spent[self.unit] / self.amount
