"""One training step: forward, loss, backward and update."""

import math
import warnings
from contextlib import nullcontext
from typing import Any

import numpy as np

from numformer.core import Layer, Parameter, named_layers
from numformer.layers import CrossEntropy
from numformer.model.stock import is_stock, runs_library_code
from numformer.optim import Optimizer, clip_gradients
from numformer.support.allocator import keep_freed_memory
from numformer.support.arguments import accepts, as_input, leaves
from numformer.support.checks import check_sizes, check_upstream
from numformer.support.special_tokens import PAD_ID, Assumed
from numformer.swap import in_eval_mode, swapped_attributes
from numformer.training.shards import Shards, dropout_generator
from numformer.training.worker import Sharded

_BATCH_NAMES = ("source_ids", "decoder_input_ids", "target_ids")
_NO_SEED = Assumed(0)


class Trainer:
    """Gives the update of `forward`, `backward` and `optimizer.step()`, for any Layer.

    The loss is `criterion`, or else `CrossEntropy(label_smoothing, ignore_id=ignore_id)`. A stock
    Transformer or LanguageModel with that loss is trained on all cores (see shards.py), with
    dropout masks that depend on `seed`. Any other model takes the very steps of a plain loop, and
    draws from its layers' own generators unless a `seed` is given.
    """

    def __init__(
        self,
        model: Layer,
        optimizer: Optimizer,
        label_smoothing: float = 0.0,
        *,
        clip_norm: float = math.inf,
        shards: int | None = None,
        seed: int = _NO_SEED,
        ignore_id: int | None = PAD_ID,
        criterion: Any = None,
    ) -> None:
        if shards is not None:
            check_sizes(shards=shards)
        if criterion is None:
            criterion = CrossEntropy(label_smoothing, ignore_id=ignore_id)
        elif label_smoothing or ignore_id is not PAD_ID:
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
        keep_freed_memory()
        self.model, self.optimizer, self.criterion = model, optimizer, criterion
        self.clip_norm, self.shards, self.seed = clip_norm, shards, seed
        self.steps = 0
        self._sharded: Shards | None = None
        self._given: list[object] = []  # what it was made for
        self._parameters = self._find_parameters()
        self._look_at_model()

    def step(self, *batch: Any, **options: Any) -> float:
        """Learn from the model's inputs and, last, the targets. Returns the loss before the update.

        Afterwards each `Parameter.grad` holds this batch's gradient. If the loss or the gradient
        is not finite, the weights stay as they are and FloatingPointError is raised.
        """
        inputs, targets = _inputs_and_targets(batch, options)
        sharded = self._look_at_model()
        if sharded and not sharded.recorded and not options:
            loss = sharded.learn([*inputs, targets], self.seed, self.steps)
        else:  # a stock model that is being recorded draws its masks as one shard would
            seeded = sharded or self.seed is not _NO_SEED
            with swapped_attributes(self._seeded_generators() if seeded else ()):
                loss = self._learn_plainly(inputs, options, targets)
        norm = clip_gradients(self._parameters, self.clip_norm)
        if not math.isfinite(loss + norm):
            raise FloatingPointError(f"the loss is {loss:.4g} and the gradient's norm {norm:.4g}")
        self.optimizer.step()
        self.steps += 1
        return loss

    def loss(self, *batch: Any, **options: Any) -> float:
        """The loss of one batch with every layer in eval mode. Nothing is learned."""
        inputs, targets = _inputs_and_targets(batch, options)
        sharded = self._look_at_model()
        if sharded and not sharded.recorded and not options:
            return sharded.loss([*inputs, targets])
        criterion_mode = in_eval_mode if isinstance(self.criterion, Layer) else nullcontext
        with in_eval_mode(self.model), criterion_mode(self.criterion):
            return float(self.criterion.forward(self.model.forward(*inputs, **options), targets))

    def _learn_plainly(self, inputs: list[Any], options: dict[str, Any], targets: Any) -> float:
        self.model.zero_grad()
        if isinstance(self.criterion, Layer):
            self.criterion.zero_grad()
        output = self.model.forward(*inputs, **options)
        loss = self.criterion.forward(output, targets)
        backward = self.criterion.backward
        d_output = backward() if accepts(backward, 0) else backward(1.0)
        if isinstance(d_output, tuple | list) and not isinstance(output, tuple | list):
            d_output = d_output[0]  # the rest is for the targets
        if isinstance(output, np.ndarray) and output.ndim:
            check_upstream(d_output, output.shape, or_rows=True)  # or it might be broadcast
        self.model.backward(d_output)
        return float(loss)

    def _seeded_generators(self) -> list[tuple[Layer, str, np.random.Generator]]:
        rng = dropout_generator(self.seed, self.steps, 0)
        return [
            (layer, name, rng)
            for _, layer in named_layers(self.model)
            for name, held in vars(layer).items()
            if isinstance(held, np.random.Generator)
        ]

    def _look_at_model(self) -> Shards | None:
        """Before every step, since layers and settings may have been changed after the last."""
        model, criterion, optimizer = self.model, self.criterion, self.optimizer
        given = [model, criterion, optimizer, self.shards]
        if self._sharded and given == self._given and not self._sharded.makeup.has_changed():
            return self._sharded
        self._sharded, self._given = None, given
        before, self._parameters = self._parameters, self._find_parameters()
        held = {p for p in leaves(getattr(optimizer, "parameters", ())) if isinstance(p, Parameter)}
        if held - {*self._parameters, *dict(model.named_parameters()).values()}:
            raise ValueError(
                f"the optimizer holds Parameters that are not in this {type(model).__name__}. Make "
                "it from model.parameters(), after any `astype` (which copies) and after replacing "
                "any layers"
            )
        if set(self._parameters) - set(before) - held:
            warnings.warn("the model has new Parameters, which the optimizer lacks", stacklevel=3)
        stock_loss = type(criterion) is CrossEntropy and runs_library_code(criterion)
        if stock_loss and isinstance(model, Sharded) and is_stock(model):
            self._sharded = Shards(model, criterion, self.shards)
        return self._sharded

    def _find_parameters(self) -> list[Parameter]:
        of_loss = self.criterion.parameters() if isinstance(self.criterion, Layer) else []
        return self.model.parameters() + of_loss


def _inputs_and_targets(batch: tuple[Any, ...], options: dict[str, Any]) -> tuple[list[Any], Any]:
    """A Transformer's three arrays may be given by name. They are taken out of `options`."""
    arrays = [
        *batch,
        *(options.pop(name) for name in _BATCH_NAMES[len(batch) :] if name in options),
    ]
    if len(arrays) < 2:
        raise TypeError("give the model's inputs and then the targets, as in step(x, targets)")
    *inputs, targets = map(as_input, arrays)
    return inputs, targets
