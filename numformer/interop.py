"""Moving weights to and from PyTorch. The code is in weights/pytorch.py."""

from numformer.weights.pytorch import load_torch_state, torch_state

__all__ = ["load_torch_state", "torch_state"]
