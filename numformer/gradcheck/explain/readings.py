"""Code that fails may be right, and meant otherwise. That is never a pass: the user must say so."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from numformer.gradcheck.measure.gradients import Measurement, measure_gradients
from numformer.gradcheck.replay import calling, names
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import STEP, Plan
from numformer.gradcheck.replay.settle import arguments

LOSS_INSIDE = """\
Backward seems to take labels and no upstream gradient. Then it starts from a loss that forward \
does not return, so there is nothing to compare it with. Check a function that runs all three:
  def loss_and_gradients(x):
      loss = my_loss(net.forward(x), y)
      return loss, net.backward(x, y)
  nf.check_function(loss_and_gradients, x)"""


def another_reading(result: Measurement, rng: np.random.Generator) -> tuple[str | None, bool]:
    """What to tell the user, and whether the code's own names allow that reading."""
    replay = result.replay
    with suppress(Exception):
        if text := _mean_steps(result):
            return text, True
        replay.rewind()
        output = replay.forward(*replay.current_inputs())
        if replay.method(1) and not replay.plan.backward_gets:
            return next(_other_calls(replay, output, rng), (_loss_inside(replay, output), True))
    return None, False


def _mean_steps(result: Measurement) -> str | None:
    """As in `W -= lr * d_w / m`, where the optimiser may be meant to take the mean."""
    steps = [
        c for c in result.comparisons if STEP in result.replay.plan.sources.get(c.tensor.name, "")
    ]
    for size in np.shape(result.replay.values[0]) if steps and steps == result.failures else ():
        if all(comparison.accepts(size * comparison.hand) for comparison in steps):
            text = f"Each step is the learning rate times the gradient, divided by {size}."
            return f"{text} If you mean that, keep the gradients in attributes such as `self.dW`."
    return None


def _other_calls(
    replay: Replay, output: object, rng: np.random.Generator
) -> Iterator[tuple[str, bool]]:
    """With one argument changed. But a parameter with an input's name most likely means that."""
    plan, known = replay.plan, arguments(replay, output)
    roles = plan.reading.roles if plan.reading else ()
    used = [next(name for name in known if known[name] == role) for role in roles]
    parameters = calling.argument_names(replay.method(1), len(used))
    is_sole = len(used) == 1 and hasattr(replay.method(1), "__self__")  # and may be called anything
    others = [name for name in known if name not in used]
    if replay.is_strict:
        others = [name for name in others if name == "d_output" and not replay.is_loss]
    for at, other in product(range(len(used)), others):
        is_free = is_sole or parameters[at] != used[at]
        if is_free or other == "output":
            gets, variant = (*used[:at], other, *used[at + 1 :]), replay.fresh_copy()
            variant.plan = Plan(plan.methods, plan.pairing, gets, plan.output)
            again = measure_gradients(variant, rng, quick=True)
            if again.passed and any(each.verdict == "ok" for each in again.comparisons):
                text = f"Backward is right if `{parameters[at]}` is `{other}`, not `{used[at]}`."
                cure = f"If you mean that, add:\n  backward_gets={gets}"
                yield f"{text} That may be the mistake. {cure}", is_free


def _loss_inside(replay: Replay, output: object) -> str | None:
    """As in `backward(x, y)`. The `y` of an activation's `slope(y)` is its output, and no label."""
    own = calling.parameters_of(replay.method(1)).keys() - calling.parameters_of(replay.method(0))
    labels = [name for name in own - {"mask"} if names.is_y(name) or names.is_label(name)]
    shape = np.shape(calling.part(output, calling.main_output(output, loss_first=True)))
    is_activation = [shape] == [t.value.shape for t in replay.tensors if t.value.ndim]
    is_plain = replay.is_strict or is_activation or any(map(names.is_upstream, own))
    return LOSS_INSIDE if labels and np.prod(shape) > 1 and not is_plain else None
