"""central_differences (chapter 2)

Measure a gradient with no calculus at all. Every later exercise is checked this way.

    f        a function from an array to one number
    x        a float64 array of any shape
    result   the shape of x: how fast f changes with each element

Move one element at a time, by `step` to either side. Leave x as you found it.

Read:   tutorials/02-chain-rule.md, in the numformer repository
Check:  numformer exercises check central_differences
Stuck:  numformer exercises hint central_differences
"""

import numpy as np


def numeric_gradient(f, x, step=1e-05):
    """The slope of f along each element of x, by central differences. It has the shape of x."""
    raise NotImplementedError  # replace this line
