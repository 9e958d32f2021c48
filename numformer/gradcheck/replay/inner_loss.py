"""Telling when a network's backward pass starts from a loss that its forward pass leaves out."""

from contextlib import suppress

import numpy as np

from numformer.gradcheck.replay import calling
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.slopes import is_linear

LOSS_INSIDE = """\
Backward seems to take labels and no upstream gradient. Then it starts from a loss that forward \
does not return, so there is nothing to compare it with. Check a function that runs all three:
  def loss_and_gradients(x):
      loss = my_loss(net.forward(x), y)
      return loss, net.backward(x, y)
  nf.check_function(loss_and_gradients, x)"""


def has_a_loss_inside(replay: Replay, rng: np.random.Generator) -> bool:
    """As in `backward(x, y)`. The `y` of an activation's `slope(y)` is its output, and no label."""
    plan, passes = replay.plan, (replay.method(0), replay.method(1))
    if replay.is_strict or plan.backward_gets or not calling.takes_labels(*passes):
        return False
    with suppress(Exception):
        replay.rewind()
        result = replay.forward(*replay.current_inputs())
        shape = np.shape(calling.part(result, calling.main_output(result, loss_first=True)))
        is_activation = [shape] == [t.value.shape for t in replay.tensors if t.value.ndim]
        if np.prod(shape) > 1 and not is_activation:
            takes_upstream = plan.reading and not plan.reading.is_plain and plan.sources
            return not (takes_upstream and is_linear(replay, rng))
    return False
