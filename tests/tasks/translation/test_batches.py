import numpy as np
import pytest

from numformer.support.errors import InputError
from numformer.tasks.translation.batches import Corpus
from numformer.tasks.translation.presets import PRESETS, recipe_for
from numformer.text import Tokenizer
from numformer.text.grammar import generate_pairs
from numformer.training.batching import hold_out

PAIRS = generate_pairs(400, 0)
TOKENIZER = Tokenizer.learn([text for pair in PAIRS for text in pair], 300)


def test_an_epoch_has_every_pair_once_within_the_token_count_and_with_little_padding():
    corpus = Corpus(PAIRS, TOKENIZER, max_length=256)
    first, second = (corpus.plan(200, np.random.default_rng(seed)) for seed in (0, 1))
    assert sorted(np.concatenate(first)) == list(range(400)) and len(first) == len(second)
    assert not np.array_equal(np.concatenate(first), np.concatenate(second))
    arrays = [ids for rows in first for ids in corpus.batch(rows)]
    assert max(ids.size for ids in arrays) <= 200
    assert np.mean(np.concatenate([ids.ravel() for ids in arrays]) == 0) < 0.1


def test_the_decoder_reads_the_target_one_place_late_and_long_pairs_are_left_out():
    corpus = Corpus([("cat", "Hund Katze"), ("dog " * 9, "Hund")], TOKENIZER, max_length=9)
    assert len(corpus) == 1
    assert [TOKENIZER.pieces(ids[0]) for ids in corpus.batch([0])] == [
        [" cat", "</s>"],
        ["<s>", " Hund", " Katze"],
        [" Hund", " Katze", "</s>"],
    ]


def test_only_targets_that_outgrow_their_source_raise_the_limit_of_a_translation():
    pairs = [("cat " * 29 + "cat", "Hund " * 39 + "Hund"), ("cat", "Hund " * 11 + "Hund")]
    assert Corpus(pairs[:1], TOKENIZER, max_length=256).longest_target == 0
    assert Corpus(pairs, TOKENIZER, max_length=256).longest_target == 12


def test_a_source_with_two_translations_stays_on_one_side():
    pairs = PAIRS + [(source, target.upper()) for source, target in PAIRS]
    training, validation = hold_out(pairs, seed=0)
    assert len(validation) == 40 and len(training) == 760
    assert not dict(training).keys() & dict(validation).keys()
    assert hold_out(pairs, 0)[1] == validation != hold_out(pairs, 1)[1]


def test_the_default_preset_fits_itself_to_the_corpus():
    few, usual, many = (recipe_for("laptop", count) for count in (2000, 29_000, 300_000))
    assert usual.settings() == PRESETS["laptop"].settings()
    assert few.default_epochs > usual.default_epochs > many.default_epochs
    assert few.merges < usual.merges and few.model["dropout"] > usual.model["dropout"]
    assert few.weight_decay == usual.weight_decay > many.weight_decay


@pytest.mark.parametrize("tied", [True, False])
def test_embedding_start_scales_each_table_once_and_nothing_else(tied):
    toy = PRESETS["toy"].changed(tie_embeddings=tied)
    usual, quiet = (toy.changed(embedding_start=x).untrained_model(50, 0) for x in (1.0, 0.25))
    for name, weights in usual.state_dict().items():
        factor = 0.25 if name.endswith("embedding.weight") or name == "output.weight" else 1
        assert np.array_equal(quiet.state_dict()[name], factor * weights)


@pytest.mark.parametrize("optimizer", ["muon", "adam", "sgd"])
@pytest.mark.parametrize("decay_vectors", [True, False])
def test_decay_vectors_decides_whether_the_gains_shrink(optimizer, decay_vectors):
    recipe = PRESETS["small"].changed(optimizer=optimizer, decay_vectors=decay_vectors)
    model = recipe.changed(d_model=8).untrained_model(50, 0)
    before = model.state_dict()
    recipe.optimizer_for(model).step()  # the gradients are 0, so only decay moves anything
    shrunk = [name for name, now in model.state_dict().items() if (now != before[name]).any()]
    assert "source_input.embedding.weight" in shrunk
    assert ("encoder.norm.gain" in shrunk) == decay_vectors


def test_the_presets_ask_muon_for_their_own_number_of_steps():
    for name, steps in [("toy", 5), ("laptop", 3)]:
        model = PRESETS[name].untrained_model(50, 0)
        assert PRESETS[name].optimizer_for(model).newton_schulz_steps == steps


def test_base_is_the_papers_size():
    config = PRESETS["base"].config(37_000)
    assert 62e6 < config.num_parameters < 66e6 and config.norm == "post"


@pytest.mark.parametrize(
    "name, value",
    [
        ("dropuot", "0.1"),
        ("dropout", "high"),
        ("num_heads", "7"),
        ("optimizer", "x"),
        ("embedding_start", "0"),
        ("newton_schulz_steps", "0"),
        ("decay_vectors", "maybe"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=name):
        PRESETS["toy"].changed(**{name: value})
