"""The values of the layers that came after 2017. test_gradients.py checks their gradients."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numformer import layers

rng = np.random.default_rng(0)
LINE = np.linspace(-30, 30, 6001)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-7), (np.float64, 3e-15)])
def test_gelu_is_exact_to_its_dtype(dtype, tolerance):
    x = LINE.astype(dtype)
    wanted = np.array([float(v) * math.erfc(-float(v) / math.sqrt(2)) / 2 for v in x])
    assert np.all(np.abs(layers.GELU().forward(x) - wanted) <= tolerance * np.abs(x))


def test_the_tanh_form_is_near_gelu_and_is_not_it():
    gap = np.abs(layers.TanhGELU().forward(LINE) - layers.GELU().forward(LINE)).max()
    assert 1e-4 < gap < 1e-3


def test_silu_does_not_overflow():
    with np.errstate(all="raise"):
        y = layers.SiLU().forward(np.array([-1e4, 1.0, 1e4]))
    np.testing.assert_allclose(y, [0, 1 / (1 + math.exp(-1)), 1e4])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 500), st.integers(1, 4))
def test_rotary_scores_depend_on_distance_alone(shift, pairs):
    query, key = np.random.default_rng(0).standard_normal((2, 5, 2 * pairs))
    turn = layers.RotaryPositions().forward
    np.testing.assert_allclose(
        turn(query, start=shift) @ turn(key, start=shift).T, turn(query) @ turn(key).T, atol=1e-9
    )


def test_grouped_heads_equal_plain_heads_with_repeated_keys_and_values():
    grouped = layers.GroupedQueryAttention(8, 4, 2, bias=True, rng=0)
    plain, state = layers.MultiHeadAttention(8, 4), grouped.state_dict()
    for name in (name for name in state if name.startswith(("key", "value"))):
        state[name] = state[name][..., [0, 1, 0, 1, 2, 3, 2, 3]]
    plain.load_state_dict(state)
    x = rng.standard_normal((3, 5, 8))
    np.testing.assert_allclose(grouped.forward(x, x, x), plain.forward(x, x, x), atol=1e-12)


@pytest.mark.parametrize("bias", [True, False])
def test_lora_starts_as_its_linear_and_merges_into_a_new_one(bias):
    linear, x = (
        layers.Linear(5, 3, bias=bias, rng=0).astype(np.float64),
        rng.standard_normal((4, 5)),
    )
    before, adapted = linear.forward(x), layers.LoRA(linear, 2, rng=0)
    assert [name for name, _ in adapted.named_parameters()] == ["down.weight", "up.weight"]
    np.testing.assert_array_equal(adapted.forward(x), before)
    adapted.up.weight.value += 1
    merged = adapted.merged()
    assert len(merged.parameters()) == len(linear.parameters()) == 1 + bias
    np.testing.assert_allclose(merged.forward(x), adapted.forward(x), atol=1e-12)
    assert np.abs(merged.forward(x) - before).max() > 0.1
    np.testing.assert_array_equal(linear.forward(x), before)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.GroupedQueryAttention(12, 4, 3), "num_groups=3 does not divide"),
        (lambda: layers.RotaryPositions().forward(np.ones((2, 3))), "even width"),
        (lambda: layers.LoRA(layers.Linear(2, 2), 0), "rank"),
    ],
)
def test_misuse_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
