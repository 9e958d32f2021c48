"""Stored answers and handouts import a layer that the library no longer has, as a starter did."""

import builtins
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from numformer.layers import Linear


def import_for_stored(
    name: str, scope: Any = None, local: Any = None, fromlist: Sequence[str] = (), level: int = 0
) -> Any:
    module = __import__(name, scope, local, fromlist, level)
    if name == "numformer.layers" and "LinearWithoutBias" in (fromlist or ()):
        return SimpleNamespace(**vars(module), LinearWithoutBias=partial(Linear, bias=False))
    return module


BUILTINS = vars(builtins) | {"__import__": import_for_stored}
