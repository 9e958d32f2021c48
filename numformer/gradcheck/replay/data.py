"""Which of the arrays that the output depends on need no gradient: labels, masks and the like."""

import numpy as np

from numformer.gradcheck.replay import names
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Tensor
from numformer.support.arguments import is_mask


def is_label(replay: Replay, tensor: Tensor) -> bool:
    """By its name; or by holding zeros and ones, as a mask and a one-hot label do."""
    name, is_alone = tensor.name, replay.arrays == [tensor]
    is_binary = is_mask(tensor.value) and len(np.unique(tensor.value)) == 2
    may_learn = is_alone or names.is_weight(name) or names.is_x(name)
    return names.is_label(name) or (is_binary and not may_learn)


def is_target(replay: Replay, tensor: Tensor) -> bool:
    """A label, or what a loss holds its prediction against. These may stand before that."""
    if is_label(replay, tensor):
        return True
    others = [t for t in replay.arrays if t.name not in (tensor.name, "t")]
    others = [t for t in others if not is_label(replay, t)]
    has_prediction = any(names.is_prediction(other.name) for other in others)
    if names.is_y(tensor.name):
        return has_prediction or (replay.is_loss and bool(others))
    is_second = [other.value.shape for other in others] == [tensor.value.shape]
    is_beside = is_second or tensor.name in ("w", "weight", "weights")
    return replay.is_loss and has_prediction and is_beside and not names.is_prediction(tensor.name)


def is_data(replay: Replay, tensor: Tensor) -> bool:
    """Would a reader expect no gradient for it?"""
    name = tensor.name
    if is_target(replay, tensor):
        return True
    if not tensor.value.ndim and (tensor.is_weight or replay.arrays):
        return not names.is_single_weight(name)
    is_whole_model = replay.is_loss and not replay.arguments  # it takes no upstream gradient
    if is_whole_model and names.is_x(name):  # the examples, if there is a weight to learn from them
        others = [t for t in replay.tensors if t is not tensor and not is_target(replay, t)]
        return any(t.value.ndim or not t.is_weight for t in others)
    if tensor.place:  # an nf.Layer's weights are its Parameters
        return not names.is_weight(name) and (replay.is_strict or "state" in name)
    by_keyword = name in replay.names[max(replay.positional, 1) :]
    return by_keyword and (replay.is_strict or not names.is_weight(name))
