"""A gradient checker that says what the mistake is. docs/gradient-checks.md gives the method.

To read the code, start at check.py. It calls on the other files in this order:

    trial.py, state.py, calling.py   a float64 copy of the layer that can be replayed
    numeric.py                       finite differences, each with its own error bar
    compare.py, examine.py           hand-written against numeric: one tensor, then all
    locate.py, tap.py                which child, or which wire between children, is wrong
    diagnose.py                      what kind of mistake makes these numbers; it tries those
                                     of patterns.py, lost_sums.py and formulas.py
    blind_spots.py                   what these inputs could have hidden
    report.py, render.py, plots.py   the result, as text, HTML and pictures
"""

from numformer.gradcheck.check import assert_gradients, check_gradients
from numformer.gradcheck.function import check_function
from numformer.gradcheck.report import Report

__all__ = ["Report", "assert_gradients", "check_function", "check_gradients"]
