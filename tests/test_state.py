"""What is saved of a layer besides its Parameters: all of its state, and never a batch."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numformer as nf
from numformer.text import RunningTextTokenizer
from tests.builders import DATA
from tests.own_layers import Centre, Chain

X = np.array([[52000.0, 1.0], [3.0, 4.0]])
TOKENIZER = RunningTextTokenizer.learn(["the cat sat on a mat"], 3)


class Lazy(nf.Layer):
    """Its average is made by the first forward."""

    def __init__(self):
        self.mean = None

    def forward(self, x):
        self.x = x
        if self.training:
            self.mean = x.mean(axis=0) + (0 if self.mean is None else self.mean)
        return x - self.mean


class Declared(Lazy):
    state_names = ("mean",)


class Growing(nf.Layer):
    """Its state is in containers that begin empty, and in a number that forward makes."""

    state_names = ("means",)

    def __init__(self):
        self.means, self.recent = {}, []

    def forward(self, x):
        if self.training:
            self.means["x"], self.spread = x.mean(axis=0), float(x.std())
            self.recent.append(float(x.min()))
        return (x - self.means["x"] - sum(self.recent)) / self.spread


@pytest.fixture(params=["a file", "a state_dict"])
def copy_into(request, tmp_path):
    def copy_into(built, layer):
        if request.param == "a state_dict":
            built.load_state_dict(layer.state_dict())
            assert not any((array == 52000).any() for array in layer.state_dict().values())
            return built.eval()
        nf.save(tmp_path / "model.npz", layer)
        with np.load(tmp_path / "model.npz") as file:
            assert not any((file[name] == 52000.0).any() for name in file)
        return nf.load(tmp_path / "model.npz", model=built).model

    return copy_into


@pytest.mark.parametrize("make", [Declared, Growing, lambda: Centre(2)])
def test_state_comes_back_without_the_batch(make, copy_into):
    layer = make()
    layer.forward(X)
    assert_array_equal(copy_into(make(), layer).forward(X), layer.eval().forward(X))


def test_an_average_that_was_left_out_is_an_error_when_it_is_read(copy_into):
    layer = Lazy()
    layer.forward(X)
    with pytest.raises(RuntimeError, match="Lazy.mean.*state_names"):
        copy_into(Lazy(), layer).forward(X)


def test_an_array_that_has_changed_its_shape_must_be_declared(copy_into):
    layer = Centre(1)
    layer.kept.mean = X
    with pytest.raises(ValueError, match="Centre.kept.mean.*scratch_names"):
        copy_into(Centre(1), layer)


def bigrams(seed):
    embedding = nf.layers.Embedding(len(TOKENIZER), 3, rng=seed)
    return Chain(embedding, Centre(3), nf.Linear(3, len(TOKENIZER), rng=seed))


def test_a_language_model_of_ones_own_writes_and_is_saved_with_its_tokenizer(tmp_path):
    generator = nf.TextGenerator(bigrams(0), TOKENIZER, context=4)
    written = generator.generate(["the", "a"], 9, seed=0)
    generator.save(tmp_path / "own.npz")
    loaded = nf.load(tmp_path / "own.npz", model=bigrams(1))
    assert (loaded.context, loaded.generate(["the", "a"], 9, seed=0)) == (4, written)
    assert all(written) and loaded.surprise("the cat") == generator.surprise("the cat")
    nf.save(tmp_path / "bare.npz", generator.model)
    with pytest.raises(AttributeError, match="nf.TextGenerator"):
        nf.load(tmp_path / "bare.npz", model=bigrams(1)).generate("the")


def test_a_language_model_that_treats_each_token_alone_needs_no_mask_or_cache():
    generator = nf.TextGenerator(nf.layers.Embedding(*[len(TOKENIZER)] * 2, rng=0), TOKENIZER)
    alone = [generator.generate(text, 5, temperature=0, cache=False) for text in ("the", "a cat")]
    assert generator.generate(["the", "a cat"], 5, temperature=0) == alone


def test_a_format_4_file_still_opens():
    loaded = nf.load(DATA / "model-v4.npz", model=bigrams(1))
    assert (loaded.context, loaded.model.steps[1].kept.sizes) == (4, [3])
    logits = loaded.model.forward(np.array([loaded.tokenizer.encode("the cat")]))
    assert logits[0, -1, -2:] == pytest.approx([-0.2079548, 0.4229933], abs=1e-6)
