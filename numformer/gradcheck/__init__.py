"""A gradient checker that says what the mistake is. docs/gradient-checks.md gives the method.

To read the code, start at check.py, and go on to verdict.py and retries.py. They call on:

    replay/    a float64 copy of the code under test: how to call it, and whose gradients it gives
    measure/   finite differences, each with its own error bar, against the hand-written gradient
    explain/   where the mistake is, what kind it is, and what these inputs could have hidden
"""

from numformer.gradcheck.check import assert_gradients, check_gradients
from numformer.gradcheck.function import check_function
from numformer.gradcheck.report import Report

__all__ = ["Report", "assert_gradients", "check_function", "check_gradients"]
