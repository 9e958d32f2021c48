"""A private float64 copy of a layer and its inputs, which can be run again and again."""

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import reduce
from types import CellType
from typing import Any

import numpy as np

from numformer.core import Array, Layer, Parameter, named_layers
from numformer.gradcheck.replay import calling, names
from numformer.gradcheck.replay.held import (
    Namespace,
    Place,
    globals_used,
    numbers_held,
    standing_in,
)
from numformer.gradcheck.replay.plan import (
    RESULT,
    STEP,
    BadOverride,
    NotFinite,
    Pass,
    Plan,
    Tensor,
    has_shape_of,
)
from numformer.gradcheck.replay.rewind import Snapshot
from numformer.gradcheck.replay.writes import Lent
from numformer.support.arguments import (
    as_input,
    copied,
    is_float,
    is_ids,
    leaves,
    named_leaves,
    rebuild,
    scaled,
)
from numformer.support.objects import contents, deep_copy, is_holder, reachable


class Replay:
    """The scalar under test is loss = sum(upstream * output), for a fixed random `upstream`.

    The layers' `extra_loss` is one more output, whose upstream gradient is 1.
    The loss's gradient is just what `backward(upstream)` should give. Call `start` before the rest.
    """

    def __init__(
        self,
        layer: Any,
        inputs: Sequence[Any],
        options: Mapping[str, Any],
        plan: Plan | None = None,
        module_data: tuple[list[Namespace], list[dict[str, Any]]] | None = None,
    ) -> None:
        self.plan = plan or Plan()
        self.is_strict = isinstance(layer, Layer)  # then our conventions are rules, and not notes
        self.modules, data = module_data or globals_used((layer, inputs, options))
        given = tuple(map(as_input, inputs)), dict(options)
        self.layer, given, self.globals = deep_copy((layer, given, data), _in_float64)
        self.layers = [each for _, each in named_layers(self.layer)] if self.is_strict else []
        self.parts = self.layers or list(filter(is_holder, reachable(self.layer)))
        for each in self.layers:
            vars(each).pop("_as_loaded", None)  # or a check would warn that dropout is off
        self.has_extra_loss = False
        forward = self.method(0)
        order = [*calling.parameters_of(forward), *options]
        self.inputs: tuple[Any, ...] = copied(given[0])
        self.options = {name: copied(given[1][name]) for name in sorted(options, key=order.index)}
        self.names = calling.input_names(forward, self.inputs)
        self.positional = len(self.names)
        self.names += [leaf for item in self.options.items() for leaf in named_leaves(*item)]
        self.values = list(map(_as_weight, self.names, leaves((self.inputs, self.options))))
        self.float_inputs = {
            i: Tensor(name, np.asarray(value, float), label=f"{name} (input)" * (" " not in name))
            for i, (name, value) in enumerate(zip(self.names, self.values, strict=True))
            if is_float(value) and (i < self.positional or isinstance(value, np.ndarray))
        }
        self.keywords = _keywords(forward, self.method(1), self.options, self.is_strict)
        asked = [
            n for n, p in calling.parameters_of(self.method(1)).items() if p.default is p.empty
        ]
        self.rates = {name: 0.1 for name in asked if names.is_rate(name) and name not in order}
        helpers = {n: v for n, v in zip(self.names, self.values, strict=True) if is_holder(v)}
        self.roots = [self.layer, helpers, self.rates, *self.globals]
        for name, place in self.held().items() if not self.is_strict else []:
            place.put(_as_weight(name, place.value))
        self.find_weights()
        self.float32_noise: float | None = None  # measured by `Differences`, when first needed
        self.upstream_size = 1.0
        self.stage = "forward"  # what was running, should an exception escape

    def method(self, which: int) -> Any:
        name = self.plan.methods[which]
        return name and getattr(self.layer, name)

    def held(self) -> dict[str, Place]:
        """What the code keeps. A path that is also an input's name begins with `self.`."""
        found = numbers_held(self.roots).items()
        return {"self." * (path in (*self.names, RESULT)) + path: place for path, place in found}

    def attribute(self, path: str) -> Any:
        """What a path such as "self.layers.0.cache" leads to now."""
        held = self.layer
        for name in path.split(".")[1:]:
            inside = {str(key): value for key, value in contents(held)}
            if name not in inside and not hasattr(held, name):
                raise BadOverride(f"after forward there is no `{path}`")
            held = inside[name] if name in inside else getattr(held, name)
        return held

    def is_global(self, place: Place) -> bool:
        """Or a variable of a closure, or a default: anything but an attribute or an item."""
        is_local = isinstance(place.holder, CellType) or place.holder == ()
        modules = zip(self.modules, self.globals, strict=True)
        return is_local or any(place.holder is copy for m, copy in modules if isinstance(m, dict))

    @property
    def looks_inside(self) -> bool:
        """Can there be weights or gradients that no Parameter of an nf.Layer accounts for?"""
        return bool(self.plan.weights) or not self.is_strict

    def find_weights(self) -> None:
        held = self.held() if self.looks_inside else {}
        found = {p.value: path for path, p in reversed(held.items()) if type(p.value) is Parameter}
        named = [(path, parameter) for parameter, path in reversed(found.items())]
        self.weights = []
        for name, parameter in self.layer.named_parameters() if self.is_strict else named:
            parameter.value = np.asarray(parameter.value)  # arithmetic turns 0-D into a scalar
            if np.shape(parameter.grad) != parameter.value.shape or not parameter.value.ndim:
                parameter.grad = np.zeros(parameter.value.shape)
            parameter.grad.fill(0)
            self.weights.append(Tensor(name, parameter.value, parameter))
        for name in self.plan.weights:
            self.weights.append(Tensor(name, np.asarray(held[name].value, float), place=held[name]))

    @property
    def tensors(self) -> list[Tensor]:
        return [*self.float_inputs.values(), *self.weights]

    @property
    def arrays(self) -> list[Tensor]:
        """The floating-point inputs that are no single numbers."""
        return [tensor for tensor in self.float_inputs.values() if tensor.value.ndim]

    def fresh_copy(self, /, **more: Any) -> "Replay":
        """A new replay that stands where this one started, perhaps with `more` options."""
        self.rewind()
        inputs, options = self.current_inputs()
        twin = Replay(self.layer, inputs, options | more, self.plan, (self.modules, self.globals))
        twin.upstream_size = self.upstream_size
        return twin

    def freeze(self) -> None:
        """From now on, every pass starts from the present state."""
        self.snapshot = Snapshot(self.roots)

    def rewind(self) -> None:
        self.snapshot.restore()
        self._place_scalars()

    def _place_scalars(self) -> None:
        for tensor in self.weights:
            if tensor.place and tensor.place.value is not tensor.value:
                tensor.place.put(float(tensor.value))

    def start(self, rng: np.random.Generator) -> Pass:
        """Freeze the layer's state, draw the upstream gradient, and make the first pass."""
        self.freeze()
        self.rewind()
        self.aim(self.forward(*self.current_inputs()), rng)
        first = self.run()
        self.snapshot.forget_unchanged()
        return first

    def aim(self, result: Any, rng: np.random.Generator) -> None:
        """Define the loss, from forward's result and random numbers of the same structure."""
        assert self.plan.reading
        drawn = rebuild(result, (calling.random_upstream(leaf, rng) for leaf in leaves(result)))
        drawn = scaled(drawn, self.upstream_size)
        paths = self.plan.reading.outputs
        floats = calling.floats_in(result, paths)
        self.outputs = [np.array(leaf, float) for leaf in floats]
        self.precision = max(float(np.finfo(np.asarray(leaf).dtype).eps) for leaf in floats)
        self.is_loss = self.outputs[0].size == 1
        self.has_extra_loss = bool(self.extra_loss())
        self.flat_output = self._flat(result)
        if np.isnan(self.flat_output).any() or np.isposinf(self.flat_output).any():
            raise NotFinite("forward returned NaN or infinity, so there is no gradient to check.")
        self.arguments = tuple(calling.part(drawn, path) for path in paths)
        self.upstream = [np.asarray(leaf) for leaf in calling.floats_in(drawn, paths)]
        if self.is_loss and self.plan.reading.is_plain:
            self.arguments, self.upstream = (), [np.ones_like(self.outputs[0])]
        self.flat_upstream = _flatten([*self.upstream, [1.0] if self.has_extra_loss else []])
        terms = (self.flat_output * self.flat_upstream)[self.flat_output > -1e8]  # not mask values
        self.loss_size = float(np.linalg.norm(terms))

    def forward(self, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
        self.stage = "forward"
        result = self._call(0, inputs, {name: options[name] for name in self.keywords[0]})
        return self.attribute(self.plan.output) if self.plan.output else result

    def backward(self, given: tuple[Any, Any], result: Any, upstream: Sequence[Any]) -> Any:
        """`given` is what forward was called with, and `result` what it returned."""
        reading, (inputs, options) = self.plan.reading, given
        assert reading
        self.stage = "backward"
        gradients, shapes = iter(upstream), [tensor.value.shape for tensor in self.tensors]
        values: dict[str, Callable[[Any], Any]] = {
            "upstream": lambda _: next(gradients),
            "output": lambda path: calling.part(result, path),
            "input": lambda position: inputs[position],
            "option": lambda name: options[name],
            "rate": lambda name: self.rates[name],
            "attribute": self.attribute,
        }
        if self.plan.methods[1] is None:
            loss = calling.part(result, reading.outputs[0])
            named = named_leaves(RESULT, result)
            del named[next(name for name, leaf in named.items() if leaf is loss)]
        else:
            filled = calling.argument_names(self.method(1), len(reading.roles))
            keywords = {name: options[name] for name in self.keywords[1] if name not in filled}
            arguments = [values[role.kind](role.key) for role in reading.roles]
            returned = self._call(1, arguments, keywords)
            plain = returned if self.is_strict else calling.with_arrays(returned, shapes)
            named = named_leaves(RESULT, plain)
        if reading.is_plain and upstream:
            return {n: calling.chain_rule(leaf, upstream[0], shapes) for n, leaf in named.items()}
        return named

    def _call(self, which: int, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        with standing_in(self.modules, self.globals) if self.modules else nullcontext():
            return self.method(which)(*arguments, **keywords)

    def run(
        self,
        *,
        arguments: tuple[Any, ...] | None = None,
        grads: Mapping[Tensor, Array] | None = None,
        between: Callable[[], object] | None = None,
    ) -> Pass:
        """One forward and backward pass, with each stored gradient starting from `grads`, or 0."""
        self.rewind()
        self._fill_gradients(grads or {})
        given = self.current_inputs()
        upstream = copied(self.arguments if arguments is None else arguments)
        before = {tensor: tensor.value.copy() for tensor in self.tensors if not tensor.parameter}
        fixed = [t for t in self.weights if self.plan.sources.get(t.name) != STEP + t.name]
        watched = [
            *zip([f"its input `{name}`" for name in self.names], leaves(given), strict=True),
            *((f"the parameter `{tensor.name}`", tensor.value) for tensor in fixed),
            *(("the upstream gradient", value) for value in leaves(upstream)),
        ]
        made, lent = Pass(), Lent(watched, exact=True)
        result = self.forward(*given)
        made.output, made.modified = self._flat(result), lent.written_by("forward")
        if between is not None:
            between()
        position, lent = self.snapshot.random_position(), Lent(watched, exact=True)
        made.offers = self.backward(given, result, upstream)
        made.backward_drew = self.snapshot.random_position() != position
        made.modified += lent.written_by("backward")
        if self.looks_inside:
            made.offers |= {path: place.value for path, place in self.held().items()}
            now = made.offers | dict(zip(self.names, leaves(given), strict=False))
            for tensor, old in before.items():
                new = now.get(tensor.name)
                if is_float(new) and np.size(new) == old.size:
                    step = old - np.reshape(np.asarray(new), old.shape)
                    made.offers[STEP + tensor.name] = step / self.plan.rate
        made.offers = copied(made.offers)
        self._collect(made)
        return made

    def _fill_gradients(self, grads: Mapping[Tensor, Array]) -> None:
        held = self.held() if self.looks_inside else {}
        for tensor in self.weights:
            if tensor.parameter:
                tensor.parameter.grad[...] = grads.get(tensor, 0)
            for path in held.keys() & self.plan.sources.get(tensor.name, "").split(" + "):
                stored, start = held[path].value, grads.get(tensor, 0.0)
                if isinstance(stored, np.ndarray):
                    stored.flat[:] = np.ravel(start)
                elif is_float(stored):
                    held[path].put(float(start))

    def _collect(self, made: Pass) -> None:
        """Take each tensor's gradient from where the plan says that it is."""
        for tensor in self.tensors:
            if tensor.parameter and tensor.name not in self.plan.pairing:
                gradient = copied(tensor.parameter.grad)
            elif tensor.name in self.plan.sources:
                names = self.plan.sources[tensor.name].split(" + ")
                gradient = reduce(operator.add, [made.offers.get(name) for name in names])
            else:
                continue
            may_reshape = not self.is_strict and has_shape_of(gradient, tensor.value)
            if may_reshape and np.shape(gradient) != tensor.value.shape:
                made.reshaped.append(tensor.name)
                gradient = np.reshape(gradient, tensor.value.shape)
            made.gradients[tensor] = gradient

    def current_inputs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Fresh copies of the inputs and options as they now stand, which forward may spoil."""
        values = list(self.values)
        for position, tensor in self.float_inputs.items():
            values[position] = tensor.value if np.ndim(values[position]) else tensor.value[()]
        inputs, options = rebuild((self.inputs, self.options), iter(copied(values)))
        return inputs, options

    def result_at(self, tensor: Tensor, where: Any, shift: Array | float) -> Any:
        """Forward's result, with `shift` added to `tensor.value[where]` meanwhile; or None."""
        self.snapshot.restore()
        saved = np.array(tensor.value[where])
        tensor.value[where] = saved + shift
        try:
            self._place_scalars()
            return copied(self.forward(*self.current_inputs()))
        except Exception:  # the step left the values that forward accepts
            return None
        finally:
            tensor.value[where] = saved

    def output_at(self, tensor: Tensor, where: Any, shift: Array | float) -> Array:
        """The same, as one vector of the outputs that count."""
        result = self.result_at(tensor, where, shift)
        output = np.empty(0) if result is None else self._flat(result)
        same_size = output.shape == self.flat_output.shape
        return output if same_size else np.full(self.flat_output.shape, np.nan)

    def clear(self) -> bool:
        """Call any method such as `zero_grad`, as a training loop does between two batches."""
        found = list(filter(names.is_clearing, dir(self.layer)))
        for name in found:
            getattr(self.layer, name)()
        return any("grad" in name for name in found)

    def extra_loss(self) -> float:
        return float(sum(getattr(each, "extra_loss", None) or 0 for each in self.parts))

    def _flat(self, result: Any) -> Array:
        assert self.plan.reading
        extra = [self.extra_loss()] if self.has_extra_loss else []
        return _flatten([*calling.floats_in(result, self.plan.reading.outputs), extra])


def _keywords(
    forward: Any, backward: Any, options: Mapping[str, Any], is_strict: bool
) -> tuple[list[str], list[str]]:
    """Which options go to forward, and which to backward: to each that has a place for them."""
    first, second = calling.parameters_of(forward), calling.parameters_of(backward)
    takes_any = not hasattr(backward, "__self__") and any(
        parameter.kind == parameter.VAR_KEYWORD for parameter in second.values()
    )
    is_open = any(parameter.kind == parameter.VAR_KEYWORD for parameter in first.values())
    to_forward = [name for name in options if is_open or name in first or name not in second]
    to_backward = [name for name in options if name in second or takes_any]
    return to_forward, [name for name in to_backward if not (is_strict and name in first)]


def _as_weight(name: str, value: Any) -> Any:
    """Whole numbers are ids and sizes, but for a weight that happens to be whole, as `b = 0` is."""
    is_zero = type(value) is int and value == 0 and names.is_single_weight(name)
    return value * 1.0 if is_zero or (is_ids(value) and names.is_weight(name)) else value


def _in_float64(held: object) -> list[tuple[Array, Array]]:
    return [(held, held.astype(float))] if isinstance(held, np.ndarray) and is_float(held) else []


def _flatten(arrays: Sequence[Any]) -> Array:
    return np.concatenate([np.ravel(array) for array in arrays] or [np.empty(0)], dtype=np.float64)
