"""Training: batches, the step, the loop around it, and the presets."""

from numformer.training.trainer import Trainer

__all__ = ["Trainer"]
