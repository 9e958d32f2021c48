"""One training step: forward, loss, backward and update."""

import math
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any, Literal

import numpy as np

from numformer.core import Array, Layer, Parameter, named_layers, walk
from numformer.layers import CrossEntropy, Recomputed, ScaledDotProductAttention
from numformer.memory import forward_only
from numformer.mixing import can_batch, is_built_in
from numformer.model.balancing import padding_after
from numformer.optim import Optimizer, clip_gradients
from numformer.recording import is_recorded
from numformer.support.allocator import keep_freed_memory
from numformer.support.arguments import accepts, as_input, leaves
from numformer.support.checks import check_sizes, check_upstream
from numformer.swap import in_eval_mode, swapped_attributes
from numformer.training.shards import Shards, Twins, seeded, useful_shards
from numformer.training.worker import NeedsWholeBatch, Worker, needs_whole_batch


class Trainer:
    """Makes the update of `forward`, `backward` and `optimizer.step()`, for any Layer.

    The loss is `criterion`, or else `CrossEntropy(label_smoothing, ignore_id=ignore_id)`. By
    default the id to ignore is the model's `padding_id`, if it has one. Every layer's `extra_loss`
    is added, and `trainer.extra_loss` is that part of the latest loss.

    Dropout masks depend on `seed` and the step's number. With `seed=None`, the layers draw from
    their own generators, as in a plain loop. A batch of sequences is cut into `shards`, by default
    one for each core, if the loss is CrossEntropy and every layer's `mixes` allows it.

    With `recompute`, each block is `layers.Recomputed` during a step. That takes less memory and
    more time, and gives the same weights. A block is a layer that stands in a list.
    """

    def __init__(
        self,
        model: Layer,
        optimizer: Optimizer,
        label_smoothing: float = 0.0,
        *,
        clip_norm: float = math.inf,
        shards: int | None = None,
        seed: int | None = 0,
        ignore_id: int | None | Literal["model"] = "model",
        criterion: Any = None,
        recompute: bool = False,
    ) -> None:
        if shards is not None:
            check_sizes(shards=shards)
        if criterion is None:
            ignored = getattr(model, "padding_id", None) if ignore_id == "model" else ignore_id
            criterion = CrossEntropy(label_smoothing, ignore_id=ignored)
        elif label_smoothing or ignore_id != "model":
            raise ValueError(
                "label_smoothing and ignore_id are for the default loss, not criterion"
            )
        for name, given, method, example in [  # `loss` alone needs no optimizer
            ("model", model, "parameters", "an instance of your Layer"),
            ("optimizer", optimizer, "step", "nf.Adam(model.parameters())"),
            ("criterion", criterion, "backward", "nf.CrossEntropy(), with forward and backward"),
        ]:
            if isinstance(given, type) or not (
                hasattr(given, method) or given is optimizer is None
            ):
                raise ValueError(f"{name} must be such as {example}, not {given!r}")
        self.model, self.optimizer, self.criterion = model, optimizer, criterion
        self.clip_norm, self.shards, self.seed = clip_norm, shards, seed
        self.recompute, self.steps, self.extra_loss = recompute, 0, 0.0
        self._spare: list[Twins] = []
        self._look_at_model()

    def step(self, *batch: Any, **options: Any) -> float:
        """Learn from the model's inputs and, last, the targets. Returns the loss before the update.

        Keyword arguments go to the model. Afterwards each `Parameter.grad` holds this batch's
        gradient. If the loss or the gradient is not finite, the weights stay as they are and
        FloatingPointError is raised.
        """
        keep_freed_memory()
        arrays = _as_arrays(batch)
        with swapped_attributes(_recomputed_blocks(self.model) if self.recompute else []):
            self._look_at_model()
            # Loading left these in eval mode, for use. Nobody chose to train them so.
            loaded = [(layer, "training", True) for layer in self._layers if layer._as_loaded]
            with swapped_attributes(loaded):
                loss = self._learn(arrays, options)
        norm = clip_gradients(self._parameters, self.clip_norm)
        if not math.isfinite(loss + norm):
            raise FloatingPointError(f"the loss is {loss:.4g} and the gradient's norm {norm:.4g}")
        self.optimizer.step()
        self.steps += 1
        return loss

    def loss(self, *batch: Any, **options: Any) -> float:
        """The loss of one batch with every layer in eval mode. Nothing is learned."""
        *inputs, targets = arrays = _as_arrays(batch)
        self._look_at_model()
        if shards := self._cut(arrays, options):
            with suppress(NeedsWholeBatch):
                loss, self.extra_loss = shards.loss(self.model), shards.extra_loss
                return loss
        criterion_mode = in_eval_mode if isinstance(self.criterion, Layer) else nullcontext
        with in_eval_mode(self.model), criterion_mode(self.criterion), forward_only():
            return self._forward(inputs, options, targets)[1]

    def _learn(self, arrays: list[Any], options: dict[str, Any]) -> float:
        if self.seed is not None and (shards := self._cut(arrays, options)):
            with suppress(NeedsWholeBatch):
                seeds = self.seed, self.steps
                loss = shards.learn(self._layers, self._weights, self._spare, seeds)
                self.extra_loss = shards.extra_loss
                for layer in self._layers:
                    if isinstance(layer, ScaledDotProductAttention):
                        vars(layer)["weights"] = None  # they are of one piece of the batch
                return loss
        generators = [] if self.seed is None else seeded(self._layers, self.seed, self.steps, 0)
        with swapped_attributes(generators):
            return self._learn_plainly(arrays[:-1], options, arrays[-1])

    def _learn_plainly(self, inputs: list[Any], options: dict[str, Any], targets: Any) -> float:
        self.model.zero_grad()
        if isinstance(self.criterion, Layer):
            self.criterion.zero_grad()
        output, loss = self._forward(inputs, options, targets)
        backward = self.criterion.backward
        d_output = backward() if accepts(backward, 0) else backward(1.0)
        if isinstance(d_output, tuple | list) and not isinstance(output, tuple | list):
            d_output = d_output[0]  # the rest is for the targets
        if isinstance(output, np.ndarray) and output.ndim:
            check_upstream(d_output, output.shape)  # or it might be broadcast
        self.model.backward(d_output)
        return loss

    def _forward(self, inputs: list[Any], options: dict[str, Any], targets: Any) -> Any:
        """The model's output, and the whole loss."""
        for layer in self._layers:
            if "extra_loss" in vars(layer):
                layer.extra_loss = 0.0  # in case this forward passes the layer by
        if isinstance(self.criterion, CrossEntropy):
            options = padding_after(self.model, targets != self.criterion.ignore_id) | options
        output = self.model.forward(*inputs, **options)
        self.extra_loss = float(sum(layer.extra_loss for layer in self._layers))
        return output, float(self.criterion.forward(output, targets)) + self.extra_loss

    def _cut(self, arrays: list[Any], options: dict[str, Any]) -> Shards | None:
        """None for the plain way: one forward on the whole batch."""
        model, criterion, targets = self.model, self.criterion, arrays[-1]
        if (
            options
            or not (type(criterion) is CrossEntropy and is_built_in(criterion))
            or not all(isinstance(array, np.ndarray) and array.size for array in arrays)
            or not all(array.ndim >= targets.ndim == 2 for array in arrays)
            or not all(len(array) == len(targets) for array in arrays)
            or is_recorded(model)
            or is_recorded(criterion)
            or needs_whole_batch(self._layers)
            or not can_batch(self._named_layers)
        ):
            return None
        shapes = (weight.value.shape for weight in self._weights)
        d_model = max((min(shape) for shape in shapes if len(shape) == 2), default=1)
        real_tokens = max(int(np.count_nonzero(targets != criterion.ignore_id)), 1)

        def work(layers: list[Layer], shard: list[Array], learning: bool) -> Iterator[float]:
            return Worker(layers, criterion, d_model, real_tokens).run(shard, learning=learning)

        return Shards(arrays, self.shards or useful_shards(targets.size, d_model), work)

    def _look_at_model(self) -> None:
        """Before every step, since layers may have been changed after the last."""
        below = [("", self.model), *walk(self.model)]
        self._named_layers = [(path, part) for path, part in below if isinstance(part, Layer)]
        self._layers = [layer for _, layer in self._named_layers]
        self._weights = [part for _, part in below if isinstance(part, Parameter)]
        if type(self.model).parameters is not Layer.parameters:
            self._weights = [*dict.fromkeys(self._weights + self.model.parameters())]
        of_loss = self.criterion.parameters() if isinstance(self.criterion, Layer) else []
        self._parameters = [weight for weight in self._weights if not weight.frozen] + of_loss
        _check_optimizer(self.optimizer, self._weights + of_loss)


def _recomputed_blocks(model: Layer) -> list[tuple[Layer, str, list[Recomputed]]]:
    """The swaps that wrap the layers of each list. What is inside those is recomputed with them."""
    swaps = [
        (owner, name, [Recomputed(block) for block in held])
        for path, owner in named_layers(model)
        if not any(map(str.isdigit, path.split(".")))
        for name, held in vars(owner).items()
        if type(held) is list and held and all(isinstance(block, Layer) for block in held)
    ]
    if not swaps:
        raise ValueError(
            "recompute needs a list of layers, such as `model.blocks`, and this model has none. "
            "Wrap its parts yourself, as in `model.part = Recomputed(model.part)`."
        )
    return swaps


def _check_optimizer(optimizer: Any, weights: list[Parameter]) -> None:
    held = {p for p in leaves(getattr(optimizer, "parameters", ())) if isinstance(p, Parameter)}
    made_at = getattr(optimizer, "made_at", math.inf)
    cure = "Make it from model.parameters(), after astype, add_lora, unfreeze or any new layer."
    if held.difference(weights):
        raise ValueError(f"the optimizer holds Parameters that are not in this model. {cure}")
    if any(w.made_at > made_at and not w.frozen and w not in held for w in weights):
        raise ValueError(f"the model has new Parameters, which the optimizer lacks. {cure}")


def _as_arrays(batch: tuple[Any, ...]) -> list[Any]:
    if len(batch) < 2:
        raise TypeError("give the model's inputs and then the targets, as in step(x, targets)")
    return [as_input(item) for item in batch]
