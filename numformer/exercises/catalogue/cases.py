"""How to build each kind of layer, with inputs on which its mistakes show.

Each function takes the class to build, so it serves the wrong layer and the right one alike.
Some sizes are equal on purpose: that is when a missing transpose runs without an exception.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from numformer.gradcheck.cases import Case, case
from numformer.layers import FeedForward, MultiHeadAttention, look_ahead_mask
from numformer.model import TransformerConfig


def plain(cls: Any, rng: Generator) -> Case:
    return case(cls(), rng.standard_normal((2, 3, 7)))


def linear(cls: Any, rng: Generator) -> Case:
    return case(cls(5, 5, rng=rng), rng.standard_normal((4, 3, 5)))


def embedding(cls: Any, rng: Generator) -> Case:
    ids = np.array([[4, 1, 4, 2, 0], [6, 4, 3, 1, 5]])
    return case(cls(9, 8, scale=8**0.5, rng=rng), ids)


def positions(cls: Any, rng: Generator) -> Case:
    return case(cls(6, 5, rng=rng), rng.standard_normal((3, 4, 5)))


def dropout(cls: Any, rng: Generator) -> Case:
    return case(cls(0.3, rng=rng), rng.standard_normal((3, 4, 5)))


def layer_norm(cls: Any, rng: Generator) -> Case:
    return case(cls(6), rng.standard_normal((2, 3, 6)))


def attention(cls: Any, rng: Generator) -> Case:
    return case(cls(), *rng.standard_normal((3, 2, 4, 8)), hide=look_ahead_mask(4))


def multi_head(cls: Any, rng: Generator) -> Case:
    inputs = rng.standard_normal((3, 2, 4, 6))
    return case(cls(6, 2, rng=rng), *inputs, hide=look_ahead_mask(4))


def self_attention(cls: Any, rng: Generator) -> Case:
    layer = cls(MultiHeadAttention(6, 2, rng=rng))
    return case(layer, rng.standard_normal((2, 4, 6)), hide=look_ahead_mask(4))


def add_norm(cls: Any, rng: Generator) -> Case:
    layer = cls(FeedForward(5, 7, rng=rng), 5, dropout=0.3, rng=rng)
    return case(layer, rng.standard_normal((2, 3, 5)))


def feed_forward(cls: Any, rng: Generator) -> Case:
    return case(cls(5, 7, dropout=0.3, rng=rng), rng.standard_normal((2, 3, 5)))


def decoder(cls: Any, rng: Generator) -> Case:
    config = TransformerConfig(
        source_vocab_size=9,
        target_vocab_size=9,
        d_model=4,
        num_heads=2,
        d_ff=6,
        num_decoder_layers=2,
    )
    inputs = rng.standard_normal((2, 3, 4)), rng.standard_normal((2, 5, 4))
    return case(cls(config, rng=rng), *inputs, hide=look_ahead_mask(3))


def loss(cls: Any, rng: Generator) -> Case:
    target_ids = np.array([[3, 1, 4, 2], [5, 2, 0, 0]])
    return case(padded(cls(label_smoothing=0.1)), rng.standard_normal((2, 4, 7)), target_ids)


def padded(loss: Any) -> Any:
    """With id 0 as its padding. The `__init__` of a student's loss may not take `ignore_id`."""
    loss.ignore_id = 0
    return loss


def _answer(texts: int = 2) -> Any:
    """The prompts and the answers have different lengths, and the second text has padding."""
    return np.array([[0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 0, 0], [0, 1, 1, 1, 1, 0]] * 2, bool)[:texts]


def answers(cls: Any, rng: Generator) -> Case:
    return case(
        cls(), rng.standard_normal((2, 6, 5)), rng.integers(5, size=(2, 6)), answer=_answer()
    )


def preferences(cls: Any, rng: Generator) -> Case:
    return case(cls(5, 0.5), rng.integers(5, size=(4, 6)), answer=_answer(4))


def policy(cls: Any, rng: Generator, spread: float = 0.5, kl_weight: float = 0.5) -> Case:
    old = -1 - rng.exponential(size=(6, 6))
    log_probs, reference = old + spread * rng.uniform(-1, 1, (2, 6, 6))
    given = {"advantages": np.array([1.5, -0.5, 0.7, -1.2, 0.3, -0.8]), "answer": _answer(6)}
    return case(cls(0.2, kl_weight), log_probs, old=old, reference=reference, **given)


def experts(cls: Any, rng: Generator) -> Case:
    return case(cls(4, 3, 5, 2, balance=0, rng=rng), rng.standard_normal((9, 4)))


def delta(cls: Any, rng: Generator, shape: tuple[int, ...] = (5,)) -> Case:
    query, key = rng.standard_normal((2, *shape, 3)) / 2
    return case(
        cls(), query, key, rng.standard_normal((*shape, 4)), *rng.uniform(0.3, 1, (2, *shape))
    )
