"""A private float64 copy of a layer and its inputs, which can be run again and again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from numformer.core import Array, Layer, Parameter
from numformer.gradcheck.replay import calling
from numformer.gradcheck.replay.rewind import Snapshot
from numformer.gradcheck.replay.writes import Lent
from numformer.support.arguments import as_input, copied, is_float, leaves, rebuild
from numformer.support.objects import deep_copy


class Unusable(Exception):
    """The layer ran, but what it returned cannot be checked. The message says why."""


class Unrepeatable(Unusable):
    """The same inputs gave another output."""


@dataclass(eq=False)
class Tensor:
    """An array whose gradient is under test: an input, or a Parameter's value."""

    name: str
    value: Array
    parameter: Parameter | None = None
    is_wire: bool = False  # true for a nudge to a child's output, while the wiring is traced
    label: str = ""  # in a report, if that is not the name


@dataclass
class Pass:
    """What one forward and backward pass produced."""

    gradients: dict[Tensor, Any] = field(default_factory=dict)
    modified: list[tuple[str, str]] = field(default_factory=list)  # which pass, and which array
    backward_drew: bool = False  # did backward use random numbers?


class Replay:
    """The scalar under test is loss = sum(upstream * output), for a fixed random `upstream`.

    Its gradient is just what `backward(upstream)` should give. Call `start` before the rest.
    """

    def __init__(self, layer: Layer, inputs: Sequence[Any], options: Mapping[str, Any]) -> None:
        given = tuple(as_input(value) for value in inputs)
        self.layer, given, options = deep_copy((layer, given, dict(options)), _in_float64)
        self.positional = len(given)
        given, self.options = calling.by_position(self.layer.forward, given, options)
        self.inputs: tuple[Any, ...] = copied(given)
        self.names = calling.input_names(self.layer.forward, self.inputs)
        self.values = leaves(self.inputs)
        named = len(leaves(self.inputs[: len(calling.positional_parameters(self.layer.forward))]))
        self.float_inputs = {
            i: Tensor(name, np.asarray(value, np.float64), label=f"{name} (input)" * (i < named))
            for i, (name, value) in enumerate(zip(self.names, self.values, strict=True))
            if is_float(value)
        }
        self.parameters = []
        for name, parameter in self.layer.named_parameters():
            parameter.value = np.asarray(parameter.value)  # arithmetic turns 0-D into a scalar
            if np.shape(parameter.grad) != parameter.value.shape or not parameter.value.ndim:
                parameter.grad = np.zeros(parameter.value.shape)
            parameter.grad.fill(0)
            self.parameters.append(Tensor(name, parameter.value, parameter))
        self.float32_noise: float | None = None  # measured by `Differences`, when first needed
        self.stage = "forward"  # what was running, should an exception escape

    def move_parameters(self, rng: np.random.Generator) -> None:
        """Leave the initial values, since a gain of 1 or a bias of 0 hides its own mistakes."""
        for tensor in self.parameters:
            value = tensor.value
            size = min(float(np.abs(value).max(initial=0)), 1.0) or 1.0
            from_zero = size * rng.uniform(0.1, 0.3, value.shape) * rng.choice([-1, 1], value.shape)
            # Shrinking keeps a variance positive, and a fraction below 1.
            value[...] = np.where(
                value == 0, from_zero, value * rng.uniform(0.55, 0.95, value.shape)
            )

    def move_inputs(self, names: Sequence[str], rng: np.random.Generator) -> None:
        """Shift the named inputs by a small share of their size."""
        for tensor in self.float_inputs.values():
            if tensor.name in names and tensor.value.size:
                size = float(np.median(np.abs(tensor.value))) or 1.0
                tensor.value += 0.1 * size * rng.standard_normal(tensor.value.shape)

    def fresh_copy(self) -> "Replay":
        """A new replay that stands where this one started."""
        self.snapshot.restore()
        twin = Replay(self.layer, self.current_inputs(), self.options)
        twin.positional = self.positional
        return twin

    def start(self, rng: np.random.Generator) -> Pass:
        """Freeze the layer's state, learn how its backward is called, and make the first pass."""
        self.snapshot = Snapshot((self.layer, self.options))
        self.stage = "forward"
        output = self.layer.forward(*self.current_inputs(), **copied(self.options))
        floats = [np.array(leaf) for leaf in leaves(output) if is_float(leaf)]
        if not floats:
            found = getattr(output, "dtype", type(output).__name__)
            raise Unusable(f"forward must return floating-point numbers, but it returned {found}.")
        self.outputs = [array.astype(np.float64) for array in floats]
        self.precision = max(float(np.finfo(array.dtype).eps) for array in floats)
        self.is_loss = floats[0].size == 1
        self.flat_output = _flatten(output)
        if np.isnan(self.flat_output).any() or np.isposinf(self.flat_output).any():
            raise Unusable("forward returned NaN or infinity, so there is no gradient to check.")

        choices = calling.upstream_choices(self.layer.backward, output, rng)
        if len(choices) > 1:
            choices.sort(key=self._misfit)
        self.arguments, self.upstream = choices[0]
        self.flat_upstream = _flatten(self.upstream)
        terms = (self.flat_output * self.flat_upstream)[self.flat_output > -1e8]  # not mask values
        self.loss_size = float(np.linalg.norm(terms))
        first = self.run()
        for tensor in self.parameters:
            if tensor.parameter is not None and isinstance(tensor.parameter.grad, np.ndarray):
                tensor.parameter.grad.fill(0)
        self.snapshot.forget_unchanged()
        return first

    def _misfit(self, choice: tuple[tuple[Any, ...], list[Array]]) -> int:
        """0 if backward runs with these arguments and gives the right shapes; more if not."""
        try:
            gradients = self.run(arguments=choice[0]).gradients
        except Exception:
            return 2
        return int(any(np.shape(g) != tensor.value.shape for tensor, g in gradients.items()))

    def run(
        self,
        *,
        arguments: tuple[Any, ...] | None = None,
        grads: Mapping[Tensor, Array] | None = None,
        between: Callable[[], None] | None = None,
    ) -> Pass:
        """One forward and backward pass, with each `.grad` starting from `grads`, or from zero."""
        self.snapshot.restore()
        for tensor in self.parameters:
            assert tensor.parameter is not None
            tensor.parameter.grad[...] = (grads or {}).get(tensor, 0)
        inputs, options = self.current_inputs(), copied(self.options)
        upstream = copied(self.arguments if arguments is None else arguments)
        watched = [
            *zip([f"its input `{name}`" for name in self.names], leaves(inputs), strict=True),
            *((f"its option `{name}`", value) for name, value in options.items()),
            *((f"the parameter `{tensor.name}`", tensor.value) for tensor in self.parameters),
            *(("the upstream gradient", value) for value in leaves(upstream)),
        ]
        result = Pass()
        self._watch("forward", watched, result, lambda: self.layer.forward(*inputs, **options))
        if between is not None:
            between()
        position = self.snapshot.random_position()
        returned = self._watch("backward", watched, result, lambda: self.layer.backward(*upstream))
        result.backward_drew = self.snapshot.random_position() != position
        result.gradients = self._input_gradients(copied(returned))
        for tensor in self.parameters:
            assert tensor.parameter is not None
            result.gradients[tensor] = copied(tensor.parameter.grad)
        return result

    def _watch(
        self, stage: str, watched: list[tuple[str, Any]], result: Pass, call: Callable[[], Any]
    ) -> Any:
        """Make the call, and record which of the `watched` arrays it wrote into."""
        self.stage = stage
        lent = Lent(watched, exact=True)
        returned = call()
        result.modified += lent.written_by(stage)
        return returned

    def _input_gradients(self, returned: Any) -> dict[Tensor, Any]:
        floats = list(self.float_inputs)
        if not floats:
            if not self.parameters and is_float(returned):
                raise Unusable("No input is floating-point. Convert it with `.astype(float)`.")
            return {}
        arrays = [i for i in floats if isinstance(self.values[i], np.ndarray)]
        positional = len(leaves(self.inputs[: self.positional]))
        needed = [
            i
            for i in floats
            if i == 0
            or i < positional
            and not calling.may_be_constant(self.names[i], self.values[i], is_loss=self.is_loss)
        ]
        everything = list(range(len(self.values)))
        matched = calling.match_gradients(returned, [everything, floats, arrays, needed])
        if matched is None:
            raise Unusable(
                f"backward returned {len(leaves(returned))} values for {len(floats)} "
                "floating-point input(s). Return one gradient for each, and add a Parameter's "
                "gradient into its `.grad`."
            )
        return {
            tensor: matched.get(i)
            for i, tensor in self.float_inputs.items()
            if i in needed or np.any(matched.get(i))
        }

    def current_inputs(self) -> tuple[Any, ...]:
        """Fresh copies of the inputs as they now stand, which forward is free to spoil."""
        values = list(self.values)
        for position, tensor in self.float_inputs.items():
            values[position] = tensor.value if np.ndim(values[position]) else tensor.value[()]
        arguments: tuple[Any, ...] = copied(rebuild(self.inputs, iter(values)))
        return arguments

    def output_at(self, tensor: Tensor, where: Any, shift: Array | float) -> Array:
        """All outputs as one vector, with `shift` added to `tensor.value[where]` meanwhile."""
        self.snapshot.restore()
        saved = np.array(tensor.value[where])
        tensor.value[where] = saved + shift
        try:
            options = copied(self.options)
            output = _flatten(self.layer.forward(*self.current_inputs(), **options))
        except Exception:  # the step left the values that forward accepts
            output = np.empty(0)
        finally:
            tensor.value[where] = saved
        same_size = output.shape == self.flat_output.shape
        return output if same_size else np.full(self.flat_output.shape, np.nan)


def _in_float64(held: object) -> list[tuple[Array, Array]]:
    return [(held, held.astype(float))] if isinstance(held, np.ndarray) and is_float(held) else []


def _flatten(output: Any) -> Array:
    parts = [np.ravel(leaf) for leaf in leaves(output) if is_float(leaf)]
    return np.concatenate(parts, dtype=np.float64)
