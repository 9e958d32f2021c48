"""Training: the step, the loop around it, and runs. A task hands them a model and batches."""

from numformer.training.trainer import Trainer

__all__ = ["Trainer"]
