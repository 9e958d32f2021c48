"""Checking a plain function against its hand-written gradient, with no Layer in sight."""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from numformer.core import Layer
from numformer.gradcheck.check import check_gradients
from numformer.gradcheck.replay import calling
from numformer.gradcheck.report import Report
from numformer.support.arguments import leaves
from numformer.support.errors import InputError

_UPSTREAM_NAME = re.compile("d_?(out|y|z|loss).*|g|grad.*|upstream.*")


def check_function(
    function: Callable[..., Any], gradient: Callable[..., Any], /, *inputs: Any, **options: Any
) -> Report:
    """Compare `gradient` with finite differences of `function(*inputs, **options)`.

    `gradient(*inputs, d_out)` returns one gradient for each floating-point input; `d_out` may
    also come first. For a function that returns one number, or that works element by element,
    `gradient(*inputs)` may return the plain derivative. Both functions are given `options`.
    """
    if not (callable(function) and callable(gradient)):
        raise InputError(
            "check_function needs two functions and then the inputs, "
            "as in check_function(np.sin, np.cos, x)"
        )
    names = [parameter.name for parameter in calling.positional_parameters(function)]
    required = [
        parameter.name
        for parameter in calling.positional_parameters(gradient)
        if parameter.name not in options
        and (parameter.default is parameter.empty or _UPSTREAM_NAME.fullmatch(parameter.name))
    ]
    upstream_at = None
    if len(required) > len(inputs):
        comes_first = required[1:] == names[: len(inputs)] or (
            required[0] not in names and _UPSTREAM_NAME.fullmatch(required[0])
        )
        upstream_at = 0 if comes_first else len(inputs)

    class Function(Layer):
        def __init__(self) -> None:
            self.function, self.gradient = function, gradient

        def forward(self, *inputs: Any, **options: Any) -> Any:
            self.inputs, self.options = inputs, options
            return self.function(*inputs, **options)

        def backward(self, d_out: Any) -> Any:
            arguments = list(self.inputs)
            if upstream_at is not None:
                arguments.insert(upstream_at, d_out)
                return self.gradient(*arguments, **self.options)
            derivatives = self.gradient(*arguments, **self.options)
            return _chain_rule(derivatives, d_out)

    if names:  # so that the report calls the inputs what `function` calls them
        signature = [
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ["_self", *names]
        ]
        vars(Function.forward)["__signature__"] = inspect.Signature(signature)
    report = check_gradients(Function(), *inputs, **options)
    return replace(report, name=getattr(function, "__name__", "the function"))


def _chain_rule(derivatives: Any, d_out: Any) -> Any:
    parts = leaves(derivatives)
    if np.size(d_out) == 1:
        d_out = np.ravel(d_out)[0]
    elif any(part is not None and np.shape(part) not in ((), np.shape(d_out)) for part in parts):
        raise TypeError(
            "the function returns an array and does not work element by element, so its "
            "gradient must take the upstream gradient too: gradient(*inputs, d_out)"
        )
    return tuple(None if part is None else part * d_out for part in parts)
