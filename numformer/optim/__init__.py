"""Optimisers, gradient clipping and learning-rate schedules."""

from numformer.optim.adam import Adam
from numformer.optim.clipping import clip_gradients
from numformer.optim.muon import Muon
from numformer.optim.optimizer import Optimizer
from numformer.optim.schedules import linear_schedule, paper_schedule
from numformer.optim.sgd import SGD

__all__ = [
    "SGD",
    "Adam",
    "Muon",
    "Optimizer",
    "clip_gradients",
    "linear_schedule",
    "paper_schedule",
]
