"""Sliding windows and the delta rule: their values, and a cache that stops growing."""

import pickle
import tracemalloc
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import numformer as nf
from numformer.decoding import sample_answers
from numformer.layers import DeltaRule, DeltaRuleLoop, SlidingWindowAttention, look_ahead_mask
from numformer.model import LanguageModel, LanguageModelConfig, add_lora
from numformer.text import RunningTextTokenizer

IDS = np.random.default_rng(0).integers(11, size=(3, 14))
LLAMA = {"positions": "rotary", "norm": "rms", "activation": "gated_silu", "num_groups": 1}
VARIANTS = {
    "window": {"window": 4},
    "window of one": {"window": 1},
    "rotary window": LLAMA | {"window": 3, "layer_types": "window,full", "num_experts": 3},
    "delta": {"layer_types": "delta"},
    "all three": LLAMA | {"window": 5, "layer_types": "delta, window, full"},
}
each_variant = pytest.mark.parametrize("choices", VARIANTS.values(), ids=VARIANTS)


def model_with(**choices):
    sizes = {"vocab_size": 11, "d_model": 8, "num_heads": 2, "d_ff": 5, "num_layers": 3}
    config = LanguageModelConfig(**sizes | {"max_length": 300} | choices)
    return LanguageModel(config, 0).astype(np.float64).eval()


def delta_inputs(leading, length):
    rng = np.random.default_rng(length)
    query, key = rng.normal(size=(2, *leading, length, 3))
    beta, decay = rng.random((2, *leading, length))
    decay[..., 2::7], decay[..., 3::5], beta[..., 4::6] = 0, 1, 0
    key /= np.linalg.norm(key, axis=-1, keepdims=True)
    return query, key, rng.normal(size=(*leading, length, 4)), beta, decay


def attend(layer):
    return layer.forward(*np.ones((3, 2, 5, 4)), hide=np.zeros((2, 5), bool))


def there_and_back(layer, inputs):
    out = layer.forward(*inputs)
    return out, *layer.backward(np.cos(np.arange(out.size, dtype=out.dtype)).reshape(out.shape))


@given(st.lists(st.integers(1, 3), max_size=2), st.integers(1, 40), st.integers(1, 20))
def test_chunks_give_what_the_loop_gives(leading, length, chunk):
    inputs = delta_inputs(leading, length)
    pairs = (there_and_back(layer, inputs) for layer in (DeltaRule(chunk), DeltaRuleLoop()))
    for found, wanted in zip(*pairs, strict=True):
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.extras
@pytest.mark.parametrize("cls", [DeltaRule, DeltaRuleLoop])
def test_the_output_and_every_gradient_match_autograd(cls):
    torch = pytest.importorskip("torch")
    inputs = delta_inputs((2, 3), 50)
    q, k, v, beta, decay = leaves = [torch.tensor(x, requires_grad=True) for x in inputs]
    state, outs = torch.zeros(2, 3, 3, 4, dtype=torch.float64), []
    for t in range(50):
        state = decay[:, :, t, None, None] * state
        error = v[:, :, t] - torch.einsum("bhd,bhde->bhe", k[:, :, t], state)
        state = state + torch.einsum("bh,bhd,bhe->bhde", beta[:, :, t], k[:, :, t], error)
        outs.append(torch.einsum("bhd,bhde->bhe", q[:, :, t], state))
    out = torch.stack(outs, dim=2)
    out.backward(torch.arange(out.numel()).double().cos().reshape(out.shape))
    wanted = [out.detach(), *(leaf.grad for leaf in leaves)]
    for ours, theirs in zip(there_and_back(cls(), inputs), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_a_key_that_comes_again_overwrites_its_value():
    key, value = np.eye(2)[[0, 1, 0]], np.array([[3.0], [5], [7]])
    out = DeltaRule().forward(np.eye(2)[[0, 0, 0]], key, value, np.ones(3), np.ones(3))
    assert out.ravel().tolist() == [3, 3, 7]


@pytest.mark.parametrize("decay", [1e-12, 0.5, 1])
def test_float32_stays_close_over_a_long_text_of_one_key(decay):
    query, key, value, _, _ = delta_inputs((2,), 600)
    inputs = query, key[:, :1] + 0 * key, value, np.ones((2, 600)), np.full((2, 600), decay)
    narrow = there_and_back(DeltaRule(), [x.astype(np.float32) for x in inputs])
    for found, wanted in zip(narrow, there_and_back(DeltaRule(), inputs), strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, wanted, atol=1e-4 * max(np.abs(wanted).max(), 1))


def test_a_window_is_the_plain_layer_with_a_mask():
    x = np.random.default_rng(1).normal(size=(2, 7, 6))
    windowed = SlidingWindowAttention(6, 2, 1, window=3, rng=0)
    plain = nf.layers.GroupedQueryAttention(6, 2, 1, rng=0)
    wanted = plain.forward(x, x, x, hide=look_ahead_mask(7) | np.tri(7, k=-3, dtype=bool))
    for hide in (None, look_ahead_mask(7)):
        np.testing.assert_array_equal(windowed.forward(x, x, x, hide=hide), wanted)


def test_the_layer_types_repeat():
    model = model_with(layer_types="delta,window", window=2)
    names = [type(block.attention).__name__ for block in model.blocks]
    assert names == ["DeltaAttention", "SlidingWindowAttention", "DeltaAttention"]


@each_variant
@pytest.mark.parametrize("pieces", [[1] * 14, [6, 1, 7], [2, 9, 1, 2]])
@pytest.mark.parametrize("gaps", [[0, 0, 0], [0, 2, 7]])
def test_the_cache_and_padding_change_no_logit(choices, pieces, gaps):
    model, cache, hide = model_with(**choices), nf.Cache(), np.arange(14) < np.c_[gaps]
    parts = (np.split(array, np.cumsum(pieces)[:-1], axis=1) for array in (IDS, hide))
    cached = np.hstack([model.forward(i, hide=h, cache=cache) for i, h in zip(*parts, strict=True)])
    whole = model.forward(IDS, hide=hide)
    for row, gap in enumerate(gaps):
        alone = model.forward(IDS[row : row + 1, gap:])[0]
        np.testing.assert_allclose(cached[row, gap:], alone, atol=1e-10)
        np.testing.assert_allclose(whole[row, gap:], alone, atol=1e-10)


@each_variant
def test_a_long_text_is_the_same_in_blocks_and_in_pieces(choices):
    model, cache, ids = model_with(**choices), nf.Cache(), np.resize(IDS, (1, 280))
    cached = np.hstack([model.forward(part, cache=cache) for part in np.split(ids, [20, 170], 1)])
    with nf.record(model):  # so that attention is plain
        wanted = model.forward(ids)
    np.testing.assert_allclose(model.forward(ids), wanted, atol=1e-10)
    np.testing.assert_allclose(cached, wanted, atol=1e-10)


@each_variant
def test_rows_can_be_repeated_and_a_copy_goes_on_alone(choices):
    model, cache, rows = model_with(**choices), nf.Cache(), [2, 0, 0, 1]
    model.forward(IDS[:, :8], cache=cache)
    copy = deepcopy(cache)
    cache.reorder(rows)
    wanted = model.forward(IDS)[:, 8:]
    np.testing.assert_allclose(model.forward(IDS[rows, 8:], cache=cache), wanted[rows], atol=1e-10)
    np.testing.assert_allclose(model.forward(IDS[:, 8:], cache=copy), wanted, atol=1e-10)
    ids, answer, log_probs = sample_answers(model, [[1, 2, 3], [4]], 2, tokens=8, rng=0)
    again = nf.layers.TokenLogProbability().forward(model.forward(ids[:, :-1]), ids[:, 1:])
    np.testing.assert_allclose(again[answer[:, 1:]], log_probs[answer], atol=1e-10)


def test_the_cache_stops_growing_and_then_cannot_go_back():
    model, cache, sizes = model_with(window=4, layer_types="window,delta"), nf.Cache(), []
    for _ in range(200):
        model.forward(IDS[:1, :1], cache=cache)
        sizes.append(len(pickle.dumps({**vars(cache), "_model": None})))
    assert cache.size == 2 * 2 * 3 * 8 + 2 * 4 * 4 and max(sizes[100:]) <= max(sizes[:100])
    cache.truncate(200)
    with pytest.raises(ValueError, match="cannot go back"):
        cache.truncate(199)


@pytest.mark.parametrize("choices", [{"window": 8}, {"layer_types": "delta"}])
def test_memory_grows_with_the_length_and_not_with_its_square(choices):
    model, peaks = model_with(max_length=4096, num_layers=1, **choices), []
    for length in (1024, 4096):
        tracemalloc.start()
        model.backward(model.forward(np.resize(IDS, (1, length))))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 4.4 * peaks[0]


def test_text_is_the_same_with_and_without_the_cache_and_after_saving(tmp_path):
    tokenizer = RunningTextTokenizer.learn(["to be or not\n"], 0)
    choices = VARIANTS["all three"] | {"vocab_size": len(tokenizer), "num_experts": 3}
    add_lora(model := model_with(**choices), 2, rng=0)
    generator = nf.TextGenerator(model, tokenizer)
    generator.save(tmp_path / "model.npz")
    prompts = ["to be or not to be", "no"]
    wanted = generator.generate(prompts, 20, seed=0, cache=False)
    assert nf.load(tmp_path / "model.npz").generate(prompts, 20, seed=0) == wanted
    _, weights = generator.attention("to be or not")
    assert weights[0] is None and [(w[0, -1] > 0).sum() for w in weights[1:]] == [5, 12]


def test_a_whole_model_passes_the_gradient_check():
    choices = VARIANTS["all three"] | {"d_model": 4, "d_ff": 1, "vocab_size": 3, "window": 2}
    model = model_with(**choices, num_experts=3, pool_balance=True, balance=1, attention_bias=False)
    hide = np.arange(4) < np.array([[0], [1]])
    assert nf.check_gradients(model, IDS[:2, :4] % 3, hide=hide).passed


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: model_with(layer_types="delta,linear"), "layer_types must be names from"),
        (lambda: model_with(layer_types=""), "layer_types must be names from"),
        (lambda: model_with(layer_types="window"), "give its size"),
        (lambda: model_with(layer_types="delta", window=4), "no window layer"),
        (lambda: model_with(layer_types="full,full,full,delta"), "names 4 layers"),
        (lambda: attend(SlidingWindowAttention(4, 2, 1, window=2)), "does not fit"),
        (lambda: attend(nf.layers.DeltaAttention(4, 2)), "does not fit"),
        (lambda: model_with(window=0), "window must be a whole number"),
        (lambda: DeltaRule().forward(*delta_inputs((2,), 5)[:4], np.ones(5)), "beta and decay"),
        (lambda: DeltaRule().forward(*delta_inputs((2,), 5)[:4], 0.9), "decay must be a NumPy"),
        (
            lambda: model_with(layer_types="delta").forward(
                IDS, hide=np.tri(14, k=-3, dtype=bool)[None, None]
            ),
            "one memory for all later tokens",
        ),
    ],
)
def test_bad_settings_are_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make()
