"""How a model is trained, whatever its task: batch size, optimiser and learning rate."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from numformer.core import Layer, named_layers
from numformer.layers import Embedding, LearnedPositions, OutputProjection
from numformer.optim import SGD, Adam, Muon, Optimizer, linear_schedule, paper_schedule
from numformer.support.checks import check_fractions, check_sizes


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A saved run that lacks a setting is given its default, so a default must never change."""

    batch_tokens: int
    default_epochs: int  # when no budget is given
    optimizer: str = "muon"  # or "adam" or "sgd"
    schedule: str = "linear"  # or "paper", which sets its own learning rate
    learning_rate: float = 0.006
    warmup_steps: int = 150
    weight_decay: float = 0.0
    decay_vectors: bool = True  # False spares the biases and LayerNorm's gains
    newton_schulz_steps: int = 5  # of Muon
    label_smoothing: float = 0.1
    clip_norm: float = 1.0

    def __post_init__(self) -> None:
        check_sizes(
            batch_tokens=self.batch_tokens,
            default_epochs=self.default_epochs,
            warmup_steps=self.warmup_steps,
            newton_schulz_steps=self.newton_schulz_steps,
        )
        check_fractions(label_smoothing=self.label_smoothing)
        for name in ("learning_rate", "weight_decay"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be 0 or more, not {getattr(self, name)}")
        if not self.clip_norm > 0:
            raise ValueError(f"clip_norm must be above 0, not {self.clip_norm}")
        if self.optimizer not in ("muon", "adam", "sgd"):
            raise ValueError(f"optimizer must be muon, adam or sgd, not {self.optimizer!r}")
        if self.schedule not in ("linear", "paper"):
            raise ValueError(f"schedule must be linear or paper, not {self.schedule!r}")

    def settings(self) -> dict[str, Any]:
        """Everything that `--set` can change, by name. A task's presets add their own."""
        return asdict(self)

    def optimizer_for(self, model: Layer) -> Optimizer:
        optimizer = self._optimizer_of_its_kind(model)
        if not self.decay_vectors:
            optimizer.undecayed = {p for p in optimizer.parameters if p.value.ndim < 2}
        return optimizer

    def _optimizer_of_its_kind(self, model: Layer) -> Optimizer:
        parameters, rate, decay = model.parameters(), self.learning_rate, self.weight_decay
        if self.optimizer == "muon":
            # A table's rows are used one by one, so it is no matrix in Muon's sense.
            kinds = (Embedding, LearnedPositions, OutputProjection)
            tables = [layer.weight for _, layer in named_layers(model) if isinstance(layer, kinds)]
            matrices = [p for p in parameters if p.value.ndim == 2 and p not in tables]
            steps = self.newton_schulz_steps
            return Muon(parameters, matrices, rate, weight_decay=decay, newton_schulz_steps=steps)
        if self.optimizer == "adam":
            return Adam(parameters, rate, weight_decay=decay)
        return SGD(parameters, rate, momentum=0.9, weight_decay=decay)

    def rate_at(self, step: int, progress: float, d_model: int) -> float:
        if self.schedule == "paper":
            return paper_schedule(step, d_model, self.warmup_steps)
        return linear_schedule(step, progress, self.learning_rate, self.warmup_steps)
