"""Arrays to pictures. Each function draws on `ax`, or on a new figure, and returns what it drew."""

from numformer.plots._canvas import save
from numformer.plots.curves import gradient_norms, learning_rate_curve, loss_curve
from numformer.plots.matrices import attention, attention_grid, mask, position_table

__all__ = [
    "attention",
    "attention_grid",
    "gradient_norms",
    "learning_rate_curve",
    "loss_curve",
    "mask",
    "position_table",
    "save",
]
