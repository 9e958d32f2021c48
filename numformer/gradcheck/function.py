"""Checking plain functions against their hand-written gradients, with no layer in sight."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numformer.gradcheck.check import check, overrides
from numformer.gradcheck.replay.calling import undecorated
from numformer.gradcheck.replay.engines import recipe
from numformer.gradcheck.replay.plan import Plan
from numformer.gradcheck.report import Report
from numformer.support.errors import InputError

_NOTHING: Any = object()


def check_function(
    function: Callable[..., Any], gradient: Any = _NOTHING, /, *inputs: Any, **options: Any
) -> Report:
    """Compare `gradient` with finite differences of `function(*inputs, **options)`.

    `gradient` may take the upstream gradient, the inputs, and the output or a cache that
    `function` returns beside it. Without the upstream gradient, it gives a plain derivative.
    Leave it out if `function` returns a loss together with its gradients.

    Each option goes to the functions that have a place for it. `pairing`, `backward_gets`
    and `output` are as in `check_gradients`.
    """
    if not callable(function) or isinstance(function, type):
        raise InputError(
            recipe(function)
            or "check_function needs two functions and then the inputs, as in "
            "check_function(np.sin, np.cos, x), or one that returns a loss and its gradients. "
            "For an object there is check_gradients."
        )
    is_pair = callable(gradient)
    if not is_pair and gradient is not _NOTHING:
        inputs = (gradient, *inputs)
    pair = SimpleNamespace(forward=function, backward=gradient if is_pair else None)
    plan = Plan(("forward", "backward" if is_pair else None), *overrides(function, options))
    name = getattr(undecorated(function), "__name__", "<lambda>").replace(
        "<lambda>", "the function"
    )
    return check(name, pair, inputs, options, plan)
