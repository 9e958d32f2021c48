"""The check from start to finish, on a copy of the user's code and with nothing left changed."""

import builtins
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.gradcheck.measure.gradients import Measurement, measure_gradients
from numformer.gradcheck.replay.calling import parameters_of
from numformer.gradcheck.replay.engines import recipe
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import BadOverride, Plan
from numformer.gradcheck.replay.rewind import Snapshot, unseeded_generators_seeded
from numformer.gradcheck.replay.weights import move_off_start
from numformer.gradcheck.report import Report
from numformer.gradcheck.verdict import judge
from numformer.support.errors import InputError
from numformer.support.objects import is_holder
from numformer.support.tracebacks import describe_in_layer

_SEED = 2718281828  # fixed, so that a report can be reproduced, and unlikely to be the user's own


def check_gradients(layer: Any, /, *inputs: Any, **options: Any) -> Report:
    """Compare `layer.backward` with finite differences of `layer.forward(*inputs, **options)`.

    `layer` is any object. The work is done in float64 on a copy: the layer, the inputs and all
    random generators are left as they were. Print the report to read it, or ask for its `.passed`.

    Four options are the checker's own, unless forward has a parameter of that name.
    `pairing={"W": "dW", "table": None}` says which array is whose gradient, or that none is needed.
    `backward_gets=("d_output[0]", "output[1]", "x", "self.cache")` lists backward's arguments.
    `output="self.state.h"` says where forward keeps its output.
    `methods=("fprop", "bprop")` names the two methods.
    """
    if isinstance(layer, type) or not is_holder(layer):
        found = f"the class {layer.__name__}" if isinstance(layer, type) else type(layer).__name__
        raise InputError(
            recipe(layer)
            or "check_gradients needs an instance of a Layer, or another object with forward and "
            f"backward, not {found}. For a plain function there is check_function."
        )
    methods = _own_option("methods", getattr(layer, "forward", None), options)
    forward, backward = methods = _two_methods(layer, methods)
    said = [f"The passes are `{forward}` and `{backward}`."] if methods != Plan().methods else []
    plan = Plan(methods, *overrides(getattr(layer, forward), options), assumed=tuple(said))
    return check(type(layer).__name__, layer, inputs, options, plan)


def assert_gradients(layer: Any, /, *inputs: Any, **options: Any) -> None:
    """For a test: unless `check_gradients` passes, raise AssertionError with the report."""
    __tracebackhide__ = True  # pytest then points at the test, not at this function
    report = check_gradients(layer, *inputs, **options)
    if not report.passed:
        raise AssertionError(str(report))


def overrides(forward: Any, options: dict[str, Any]) -> tuple[Any, Any, Any]:
    pairing = _own_option("pairing", forward, options) or {}
    if not isinstance(pairing, Mapping):
        raise InputError(f"pairing must be a dict, as in {{'W': 'dW'}}, not {pairing!r}")
    output = _own_option("output", forward, options)
    if output is not None and not str(output).startswith("self."):
        raise InputError(f"output must name an attribute, as in 'self.state.h', not {output!r}")
    return pairing, _own_option("backward_gets", forward, options), output


def _own_option(name: str, forward: Any, options: dict[str, Any]) -> Any:
    """Take an option that is meant for the checker out of those that are meant for forward."""
    return None if name in parameters_of(forward) else options.pop(name, None)


def _two_methods(layer: object, given: Any) -> tuple[str, str]:
    """As given; or the usual names; or else the only methods whose names are like them."""
    attributes = getattr(layer, "__dict__", {})
    public = [name for name in dir(layer) if not name.startswith("_") or name == "__call__"]
    names = [name for name in public if callable(getattr(type(layer), name, attributes.get(name)))]

    def only(usual: str, *parts: str) -> str | None:
        alike = [[name for name in names if part in name.lower()] for part in parts]
        return usual if usual in names else next((n[0] for n in alike if len(n) == 1), None)

    methods = given or (only("forward", "forward", "__call__"), only("backward", "back"))
    if [callable(getattr(layer, str(name), None)) for name in methods] != [True, True]:
        yours = f" You gave {given!r}." if given else ""
        raise InputError(
            recipe(layer)
            or f"say which two methods of {type(layer).__name__} are its passes, as in "
            f"methods=('fprop', 'bprop'). It has {', '.join(names) or 'none'}.{yours}"
        )
    return str(methods[0]), str(methods[1])


def check(
    name: str,
    layer: Any,
    inputs: Sequence[Any],
    options: Mapping[str, Any],
    plan: Plan,
    *,
    read_source: bool = True,
) -> Report:
    """Without `read_source`, the report says nothing of lines, and so gives no answer away."""
    rng, given = np.random.default_rng(_SEED), (layer, inputs, options)
    try:
        with _contained(given):
            replay = Replay(*given, plan)
            for tensor in replay.weights:
                move_off_start(tensor.value, rng)
            result = measure_gradients(replay, rng)
            if not result.comparisons and not result.has_crashed and (lines := recipe(given)):
                return Report(name, "incomplete", gaps=(lines,))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # they would be about our experiments
                report, result = judge(result, rng, read_source)
    except BadOverride:
        raise
    except Exception as error:
        problem = recipe(given) or describe_in_layer("The check", error)
        return Report(name, "incomplete", problems=(problem,))
    return replace(report, name=name, _sweep=partial(_sweep, result))


@contextmanager
def _contained(root: object) -> Iterator[None]:
    shared = Snapshot(root)  # the copy shares global generators and default arguments with it
    try:
        with unseeded_generators_seeded(), _each_print_once(), np.errstate(all="ignore"):
            yield
    finally:
        shared.restore()


@contextmanager
def _each_print_once() -> Iterator[None]:
    """The code runs thousands of times. Redirecting stdout would silence a debugger too."""
    real, heard = builtins.print, set()

    def print_once(*values: object, **options: Any) -> None:
        caller = sys._getframe(1)
        line = caller.f_code.co_filename, caller.f_lineno
        if line not in heard or options.get("file"):
            heard.add(line)
            real(*values, **options)

    vars(builtins)["print"] = print_once
    try:
        yield
    finally:
        vars(builtins)["print"] = real


def _sweep(result: Measurement, name: str) -> tuple[Array, Array]:
    """Step sizes, and the relative error of a central difference at each, for one gradient."""
    comparison = next(c for c in result.comparisons if c.tensor.name == name)
    direction = np.random.default_rng(_SEED).standard_normal(comparison.hand.shape)
    claimed = float(np.vdot(direction, comparison.hand))
    steps = np.logspace(-13, -1, 37)
    with _contained(result.replay.layer):
        slopes = np.array([comparison.differences.central(..., direction, h) for h in steps])
        return steps, np.abs(slopes - claimed) / np.maximum(np.abs(slopes), abs(claimed))
