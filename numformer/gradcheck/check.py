"""The check from start to finish."""

from typing import Any

import numpy as np

from numformer.core import Layer
from numformer.gradcheck.examine import examine
from numformer.gradcheck.report import Report
from numformer.gradcheck.state import random_state_kept
from numformer.gradcheck.trial import Trial


def check_gradients(layer: Layer, /, *inputs: Any, **options: Any) -> Report:
    """Compare `layer.backward` with finite differences of `layer.forward(*inputs, **options)`."""
    rng = np.random.default_rng(271828)
    with random_state_kept(layer), np.errstate(all="ignore"):
        trial = Trial(layer, inputs, options)
        trial.move_parameters(rng)
        result = examine(trial, rng)
        rows = tuple(comparison.row() for comparison in result.comparisons)
        problems = tuple(filter(None, [result.obstacle, *result.first.modified]))
        return Report(type(layer).__name__, result.passed, rows, problems)


def assert_gradients(layer: Layer, /, *inputs: Any, **options: Any) -> None:
    """`check_gradients` for a test: a failure raises AssertionError, with the whole report."""
    __tracebackhide__ = True  # pytest then points at the test, not at this function
    report = check_gradients(layer, *inputs, **options)
    if not report.passed:
        raise AssertionError(str(report))
