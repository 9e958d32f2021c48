"""Checks on arguments, kept here so that the layers show only their maths."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


def check_sizes(**sizes: object) -> None:
    for name, size in sizes.items():
        if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {size!r}")


def check_heads(d_model: int, num_heads: int) -> None:
    check_sizes(d_model=d_model, num_heads=num_heads)
    if d_model % num_heads:
        raise ValueError(f"num_heads={num_heads} does not divide d_model={d_model}")


def check_fractions(**fractions: float) -> None:
    for name, fraction in fractions.items():
        if not 0 <= fraction < 1:
            raise ValueError(f"{name} must be at least 0 and below 1, not {fraction!r}")


def check_width(x: Array, width: int) -> None:
    if x.shape[-1:] != (width,):
        raise ValueError(f"the last axis should have size {width}, but the shape is {x.shape}")


def check_length(length: int, max_length: int) -> None:
    if length > max_length:
        raise ValueError(f"a sequence of {length} tokens is longer than max_length={max_length}")


def check_ids(ids: Array, vocab_size: int) -> None:
    if ids.dtype.kind not in "iu":
        example = f", such as {ids.flat[0]}" if ids.size else ""
        raise ValueError(f"token ids must be integers, but these are {ids.dtype}{example}")
    outside = ids[(ids < 0) | (ids >= vocab_size)]
    if outside.size:
        raise ValueError(f"token id {outside[0]} is outside the vocabulary, 0 to {vocab_size - 1}")


def check_targets(logits: Array, target_ids: Array) -> None:
    if logits.shape[:-1] != target_ids.shape:
        raise ValueError(
            f"logits of shape {logits.shape} need target ids of shape {logits.shape[:-1]}, "
            f"not {target_ids.shape}"
        )
    check_ids(target_ids, logits.shape[-1])


def check_shapes(arrays: Mapping[str, ArrayLike], shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Refuse `arrays` unless it has exactly these names, with these shapes."""
    for problem, names in [
        ("missing", [name for name in shapes if name not in arrays]),
        ("unexpected", [name for name in arrays if name not in shapes]),
    ]:
        if names:
            raise ValueError(f"{len(names)} {problem} weight(s), such as {names[0]!r}")
    for name, shape in shapes.items():
        if np.shape(arrays[name]) != shape:
            raise ValueError(f"{name} should have shape {shape}, not {np.shape(arrays[name])}")


def check_batches(*batches: Array) -> None:
    """Each must be (batch, length), with the same batch size."""
    shapes = [batch.shape for batch in batches]
    if any(len(shape) != 2 or 0 in shape or shape[0] != shapes[0][0] for shape in shapes):
        raise ValueError(
            "ids must have shape (batch, length), with one batch size and no empty axis, "
            f"not {' and '.join(map(str, shapes))}"
        )


def check_sequences(query: Array, key: Array, value: Array) -> None:
    if not (
        query.ndim == key.ndim == value.ndim == 3
        and len(query) == len(key)
        and key.shape[:2] == value.shape[:2]
    ):
        raise ValueError(
            "query must be (batch, queries, width), and key and value (batch, keys, width), "
            f"not {query.shape}, {key.shape} and {value.shape}"
        )


def check_hide(hide: Array, shape: tuple[int, ...]) -> None:
    """`hide` must be boolean, and must broadcast to `shape` in the way that its author meant."""
    hide = np.asarray(hide)
    if hide.dtype != bool:
        raise ValueError(f"hide must be boolean, with True for hidden, not {hide.dtype}")
    if 2 < hide.ndim < len(shape):
        raise ValueError(
            f"a {hide.ndim}-D hide of shape {hide.shape} would put its batch axis on the heads "
            f"of {shape}; give it a head axis with hide[:, None]"
        )
    sizes = zip(reversed(hide.shape), reversed(shape), strict=False)
    if hide.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in sizes):
        raise ValueError(f"hide of shape {hide.shape} does not fit scores of shape {shape}")
