"""Moving weights to and from PyTorch's `nn.Transformer`, without importing PyTorch.

The names are those of `nn.Transformer().state_dict()`. PyTorch leaves the rest of the model to its
user; here those parts are `source_embedding.weight`, `target_embedding.weight`, `output.weight`,
`output.bias` and, for learned positions, `source_positions.weight` and `target_positions.weight`.
"""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from numformer.core import Array, named_weights
from numformer.model import Transformer
from numformer.support.checks import check_shapes
from numformer.weights.changes import other_parts

__all__ = ["torch_state", "load_torch_state"]


def torch_state(model: Transformer, gradients: bool = False) -> dict[str, Array]:
    """Copies of the weights, or of their gradients, in PyTorch's names and layout.

    The module in `benchmarks/torch_model.py` takes them as they are. A model with a Parameter that
    has no place there is refused.
    """
    return {name: np.concatenate(views) for name, views in _views(model, gradients).items()}


def load_torch_state(model: Transformer, arrays: Mapping[str, Any]) -> None:
    """Copy PyTorch's weights into `model`. If any does not fit, none is changed."""
    layout = _views(model, gradients=False)
    given = {name: np.asarray(array) for name, array in arrays.items()}
    if "encoder.norm.weight" in given and not model.config.has_final_norm:
        raise ValueError(
            "the weights have a LayerNorm after each stack, as a default nn.Transformer does: "
            "build the model with final_norm=True and norm_eps=1e-5"
        )
    check_shapes(given, {name: np.concatenate(views).shape for name, views in layout.items()})
    if model.config.tie_embeddings:
        for name in ("target_embedding.weight", "output.weight"):
            if not np.array_equal(given[name], given["source_embedding.weight"]):
                raise ValueError(
                    f"the model ties its embeddings, but {name} differs from "
                    "source_embedding.weight; build it with tie_embeddings=False"
                )
    for name, views in layout.items():
        for view, part in zip(views, np.split(given[name], len(views)), strict=True):
            view[...] = part


def _views(model: Transformer, gradients: bool) -> dict[str, list[Array]]:
    """For each PyTorch name, views of our arrays which, stacked, make PyTorch's array."""
    if not isinstance(model, Transformer):
        raise ValueError(
            f"PyTorch's nn.Transformer is an encoder-decoder, so this needs an nf.Transformer, "
            f"not a {type(model).__name__}. Any model's weights are in its `state_dict()`."
        )
    own = other_parts(model)
    has = f"; it has {own}" if own else ""
    try:
        layout = list(_layout(model))
    except AttributeError as error:
        raise ValueError(f"the model is not laid out as PyTorch's is ({error}){has}") from None
    placed = {parameter for _, parameters, _ in layout for parameter in parameters}
    if left := [name for name, parameter in named_weights(model) if parameter not in placed]:
        raise ValueError(f"PyTorch's layout has no place for {left[0]}{has}")
    if own:
        warnings.warn(f"only weights are moved: PyTorch's model does not run {own}", stacklevel=3)
    views = {}
    for name, parameters, transposed in layout:
        arrays = [parameter.grad if gradients else parameter.value for parameter in parameters]
        views[name] = [array.T if transposed else array for array in arrays]
    return views


_Entry = tuple[str, list[Any], bool]  # PyTorch's name, our Parameters, and whether to transpose


def _layout(model: Any) -> Iterator[_Entry]:
    for side, token_input in [("source", model.source_input), ("target", model.target_input)]:
        yield f"{side}_embedding.weight", [token_input.embedding.weight], False
        if model.config.positions == "learned":
            yield f"{side}_positions.weight", [token_input.positions.weight], False
    for side, stack in [("encoder", model.encoder), ("decoder", model.decoder)]:
        for index, layer in enumerate(stack.layers):
            prefix = f"{side}.layers.{index}."
            attentions = {"self_attn": layer.self_attention}
            if side == "decoder":
                attentions["multihead_attn"] = layer.cross_attention
            for name, block in attentions.items():
                heads = block.sublayer.heads
                yield from _linear(f"{prefix}{name}.in_proj_", heads.query, heads.key, heads.value)
                yield from _linear(f"{prefix}{name}.out_proj.", heads.output)
            yield from _linear(f"{prefix}linear1.", layer.feed_forward.sublayer.expand)
            yield from _linear(f"{prefix}linear2.", layer.feed_forward.sublayer.contract)
            for number, block in enumerate([*attentions.values(), layer.feed_forward], start=1):
                yield from _norm(f"{prefix}norm{number}.", block.norm)
        if model.config.has_final_norm:
            yield from _norm(f"{side}.norm.", stack.norm)
    yield "output.weight", [model.output.weight], False
    yield "output.bias", [model.output.bias], False


def _linear(prefix: str, *layers: Any) -> Iterator[_Entry]:
    yield f"{prefix}weight", [layer.weight for layer in layers], True  # PyTorch's is (out, in)
    yield f"{prefix}bias", [layer.bias for layer in layers], False


def _norm(prefix: str, layer: Any) -> Iterator[_Entry]:
    yield f"{prefix}weight", [layer.gain], False
    yield f"{prefix}bias", [layer.bias], False
