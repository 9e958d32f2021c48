"""Checks on arguments, kept here so that the layers show only their maths."""

import warnings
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


def check_groups(d_model: int, num_heads: int, num_groups: int, head_width: int | None) -> None:
    check_sizes(d_model=d_model, num_heads=num_heads, num_groups=num_groups)
    check_heads(d_model, num_heads) if head_width is None else check_sizes(head_width=head_width)
    if num_heads % num_groups:
        raise ValueError(f"num_groups={num_groups} does not divide num_heads={num_heads}")


def check_experts(num_experts: int, top_k: int, balance: float, renormalize: object) -> None:
    check_sizes(num_experts=num_experts, top_k=top_k)
    check_not_negative(balance=balance)
    if renormalize not in (True, False, None):
        raise ValueError(f"renormalize must be True, False or None, not {renormalize!r}")
    if top_k > num_experts:
        raise ValueError(f"top_k={top_k} is more than num_experts={num_experts}")


def check_fractions(**fractions: float) -> None:
    for name, fraction in fractions.items():
        if not 0 <= fraction < 1:
            raise ValueError(f"{name} must be at least 0 and below 1, not {fraction!r}")


def check_above_zero(**numbers: float) -> None:
    for name, number in numbers.items():
        if not 0 < number < np.inf:
            raise ValueError(f"{name} must be above 0, not {number!r}")


def check_not_negative(**numbers: float) -> None:
    for name, number in numbers.items():
        if not 0 <= number < np.inf:
            raise ValueError(f"{name} must be 0 or more, not {number!r}")


def check_arrays(**arrays: object) -> None:
    for name, array in arrays.items():
        if not hasattr(array, "shape"):
            kind = type(array).__name__
            raise ValueError(f"{name} must be a NumPy array, not {kind}: write np.array({name})")


def check_upstream(d_y: Array, shape: tuple[int, ...] | None) -> None:
    """`d_y` needs the output's shape, or NumPy would broadcast it into a wrong answer."""
    if shape is None or getattr(d_y, "shape", None) == shape:
        return
    if d_y is None:
        raise ValueError("backward was given None: does the backward before it lack a `return`?")
    check_arrays(gradient=d_y)
    given = d_y.shape
    cure = "Compare each step that made it with its step in forward"
    if broadcasts(given, shape):
        cure = f"If it is the same all along an axis, write np.broadcast_to(gradient, {shape})"
    raise ValueError(
        f"backward needs a gradient in the shape of forward's output, {shape}, not {given}. {cure}"
    )


def broadcasts(small: tuple[int, ...], large: tuple[int, ...]) -> bool:
    sizes = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(size in (1, wanted) for size, wanted in sizes)


def check_width(x: Array, width: int) -> None:
    if getattr(x, "shape", ())[-1:] != (width,):
        check_arrays(x=x)
        raise ValueError(f"the last axis should have size {width}, but the shape is {x.shape}")


def check_pairs(x: Array) -> None:
    check_arrays(x=x)
    if x.ndim < 2 or x.shape[-1] % 2:
        raise ValueError(f"rotary positions need (..., length, an even width), not {x.shape}")


def check_buckets(num_buckets: int, max_distance: int) -> None:
    check_sizes(num_buckets=num_buckets, max_distance=max_distance)
    if not 2 <= num_buckets // 2 < max_distance:
        raise ValueError(
            "num_buckets must be 4 or more, and max_distance above half of it; "
            f"not {num_buckets} and {max_distance}"
        )


def check_scores(scores: Array, num_heads: int) -> None:
    check_arrays(scores=scores)
    if scores.ndim != 4 or scores.shape[1] != num_heads or scores.shape[2] > scores.shape[3]:
        raise ValueError(
            f"scores must be (batch, {num_heads} heads, queries, keys), with no more queries "
            f"than keys, not {scores.shape}"
        )


def check_length(length: int, max_length: int) -> None:
    if length > max_length:
        raise ValueError(f"a sequence of {length} tokens is longer than max_length={max_length}")


def check_ids(ids: Array, vocab_size: int) -> None:
    check_arrays(ids=ids)
    if ids.dtype.kind not in "iu":
        example = f", such as {ids.flat[0]}" if ids.size else ""
        raise ValueError(f"token ids must be integers, but these are {ids.dtype}{example}")
    if ids.size and not 0 <= ids.min() <= ids.max() < vocab_size:
        outside = ids[(ids < 0) | (ids >= vocab_size)]
        raise ValueError(f"token id {outside[0]} is outside the vocabulary, 0 to {vocab_size - 1}")


def check_targets(logits: Array, target_ids: Array, ignore_id: int | None) -> None:
    check_arrays(logits=logits, target_ids=target_ids)
    if logits.shape[:-1] != target_ids.shape:
        raise ValueError(
            f"logits of shape {logits.shape} need target ids of shape {logits.shape[:-1]}, "
            f"not {target_ids.shape}"
        )
    check_ids(
        target_ids if ignore_id is None else target_ids[target_ids != ignore_id], logits.shape[-1]
    )


def check_ignore_id(ignore_id: object) -> None:
    if isinstance(ignore_id, bool) or not isinstance(ignore_id, Integral | None):
        raise ValueError(f"ignore_id must be one id, or None to ignore none, not {ignore_id!r}")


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


def check_texts(ids: Array, max_length: int, earlier: int = 0) -> None:
    check_batches(ids)
    check_length(earlier + ids.shape[1], max_length)


def check_sequences(query: Array, key: Array, value: Array) -> None:
    check_arrays(query=query, key=key, value=value)
    if not (
        query.ndim == key.ndim == value.ndim == 3
        and len(query) == len(key)
        and key.shape[:2] == value.shape[:2]
    ):
        raise ValueError(
            "query must be (batch, queries, width), and key and value (batch, keys, width), "
            f"not {query.shape}, {key.shape} and {value.shape}"
        )


def check_grouped(query: Array, key: Array, value: Array, causal: bool, window: int | None) -> None:
    check_arrays(query=query, key=key, value=value)
    if not (
        2 <= query.ndim == key.ndim <= 4
        and query.size * key.size * value.size
        and key.shape[:-1] == value.shape[:-1]
        and (query.shape[:-3], query.shape[-1]) == (key.shape[:-3], key.shape[-1])
        and (query.ndim == 2 or query.shape[-3] % key.shape[-3] == 0)
    ):
        raise ValueError(
            "query must be (batch, heads, queries, width), and key and value (batch, groups, keys, "
            "width), where the groups divide the heads and no axis is empty; "
            f"not {query.shape}, {key.shape} and {value.shape}"
        )
    if not isinstance(causal, bool | np.bool_):
        raise ValueError("causal must be True or False; give a mask as hide=")
    if window is not None:
        check_sizes(window=window)


def check_delta(query: Array, key: Array, value: Array, beta: Array, decay: Array) -> None:
    check_arrays(query=query, key=key, value=value, beta=beta, decay=decay)
    if not (
        query.ndim >= 2
        and query.size * value.size
        and query.shape == key.shape
        and query.shape[:-1] == value.shape[:-1] == beta.shape == decay.shape
    ):
        raise ValueError(
            "query, key and value must be (batch, heads, length, width), and beta and decay "
            f"(batch, heads, length), with no empty axis; not {query.shape}, {key.shape}, "
            f"{value.shape}, {beta.shape} and {decay.shape}"
        )


def real_tokens(hide: ArrayLike | None, x: Array) -> Array:
    """A flag for each row of (..., D), as (N,). It is False where `hide` is True."""
    hide = np.zeros(x.shape[:-1], bool) if hide is None else np.asarray(hide)
    check_hide(hide, hide.shape)
    if hide.shape != x.shape[:-1]:
        raise ValueError(f"hide needs one flag for each token, {x.shape[:-1]}, not {hide.shape}")
    return ~hide.ravel()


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
    if not broadcasts(hide.shape, shape):
        raise ValueError(f"hide of shape {hide.shape} does not fit scores of shape {shape}")


def hidden_keys(hide: ArrayLike | None, ids: Array, earlier: int = 0) -> Array | None:
    """A whole model's `hide`, as 4-D. It may have come with one flag for each id.

    With a cache, it may also cover the `earlier` tokens.
    """
    if hide is None:
        return None
    hide = np.asarray(hide)
    check_hide(hide, hide.shape)
    if hide.ndim == 4:
        return hide
    if hide.shape not in (ids.shape, (len(ids), earlier + ids.shape[1])):
        raise ValueError(
            f"hide must have the shape of the ids, {ids.shape}, or four axes (batch, heads, "
            f"queries, keys), not {hide.shape}"
        )
    return hide[:, None, None, :]


def check_mode(dropout: Any) -> None:
    """In backward: a loaded model is in eval mode, which its user may not have meant."""
    if dropout._as_loaded and dropout.rate and not dropout.training:
        warnings.warn(
            "this model's dropout has been off since it was loaded. Call model.train() to train "
            "with dropout, or model.eval() to keep it off.",
            stacklevel=1,  # one place, so that it is shown once
        )
