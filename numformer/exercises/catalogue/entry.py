"""What the catalogue knows about each wrong layer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from numformer.core import Layer
from numformer.gradcheck import Report
from numformer.gradcheck.cases import Case

Builder = Callable[[Any, np.random.Generator], Case]


@dataclass(frozen=True)
class Entry:
    """One wrong layer. Only `inspect.getsource(entry.layer_class)` is free of spoilers."""

    name: str  # stable, such as "softmax-2"
    layer_class: type[Layer]
    component: type[Layer]  # the library's right version, which takes the same arguments
    description: str  # the mistake, in one sentence
    diagnosis: str | None  # the `kind` that the checker reports, or None if no pattern fits
    builder: Builder

    def build(self, seed: int = 0, layer_class: type[Layer] | None = None) -> Case:
        """The layer with inputs that expose it. Give `layer_class` to build a mended version."""
        return self.builder(layer_class or self.layer_class, np.random.default_rng(seed))

    def check(self, seed: int = 0, layer_class: type[Layer] | None = None) -> Report:
        return self.build(seed, layer_class).check()
