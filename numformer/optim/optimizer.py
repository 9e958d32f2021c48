"""What all optimisers have in common."""

from collections.abc import Container, Iterable, Mapping

import numpy as np

from numformer.core import Array, Parameter
from numformer.memory import next_moment
from numformer.support.checks import check_shapes
from numformer.support.threads import for_each_sized

_OURS = ("numformer.optim.adam", "numformer.optim.muon", "numformer.optim.sgd")


class Optimizer:
    """Turns gradients into changes of the weights. A subclass writes `update`.

    A schedule works by setting `lr` before each step. Weight decay spares what is in `undecayed`.
    """

    undecayed: Container[Parameter] = frozenset()

    def __init__(self, parameters: Iterable[Parameter], lr: float, buffers: int) -> None:
        if callable(parameters):  # the model, or its method
            raise ValueError("an optimiser needs a list of Parameters: write model.parameters()")
        if not lr >= 0:
            raise ValueError(f"lr must be 0 or more, not {lr!r}")
        self.parameters = list(dict.fromkeys(parameters))  # a tied Parameter is updated once
        self.lr = lr
        self.steps = 0
        self.made_at = next_moment()  # a Trainer refuses a model with newer Parameters
        # What is carried from one step to the next: `buffers` arrays for each Parameter.
        self.state = {
            parameter: [
                np.zeros(parameter.value.shape, parameter.value.dtype) for _ in range(buffers)
            ]
            for parameter in self.parameters
        }

    def update(self, parameter: Parameter) -> None:
        """Change `parameter.value` in place, given `parameter.grad`."""
        raise NotImplementedError

    def step(self) -> None:
        """Update every Parameter that is not frozen. The gradients are left as they are."""
        sizes = {p: p.value.size for p in self.parameters if not p.frozen}
        if self.parameters and not sizes:
            raise ValueError(
                "all of this optimiser's Parameters are frozen, so nothing would learn. Make it "
                "from model.parameters(), after freeze or add_lora."
            )
        self.steps += 1
        if getattr(self.update, "__module__", None) == type(self).__module__ in _OURS:
            for_each_sized(self.update, sizes)
        else:  # another `update` may keep state, so it is not for several threads at once
            for parameter in sizes:
                self.update(parameter)

    def state_dict(self) -> dict[str, Array]:
        """A copy of all that is needed to carry on after a pause."""
        copies = {name: buffer.copy() for name, buffer in self._buffers().items()}
        return {"steps": np.array(self.steps), **copies}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        buffers = self._buffers()
        check_shapes(state, {"steps": (), **{name: b.shape for name, b in buffers.items()}})
        self.steps = int(state["steps"])
        for name, buffer in buffers.items():
            buffer[...] = state[name]

    def _buffers(self) -> dict[str, Array]:
        return {
            f"{index}.{slot}": buffer
            for index, parameter in enumerate(self.parameters)
            for slot, buffer in enumerate(self.state[parameter])
        }
