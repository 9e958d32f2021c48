"""The demo: a toy model learns the generated grammar, and is tested on sentences it never saw."""

import numpy as np

from numformer.gradcheck import Report, check_gradients
from numformer.model import Transformer, TransformerConfig
from numformer.tasks.translation.batches import Pairs
from numformer.tasks.translation.runs import Request
from numformer.tasks.translation.translator import Translator
from numformer.text.grammar import generate_pairs
from numformer.training.folder import RunFolder
from numformer.training.run import Run
from numformer.weights import model_file

TRAINING_PAIRS, VALIDATION_PAIRS, UNSEEN_PAIRS = 6000, 200, 500
SHOWCASE = "I know that the old dog has helped a small girl in the garden."


def check_small_model(seed: int = 0) -> Report:
    """Compare a whole small Transformer's backward pass with finite differences."""
    config = TransformerConfig(
        source_vocab_size=11,
        target_vocab_size=11,
        d_model=6,
        num_heads=2,
        d_ff=7,
        num_encoder_layers=1,
        num_decoder_layers=1,
        norm="pre",
        tie_embeddings=True,
    )
    source_ids = np.array([[5, 3, 5, 9, 2], [7, 4, 2, 0, 0], [8, 8, 10, 2, 0]])
    decoder_input_ids = np.array([[1, 6, 6, 4], [1, 9, 0, 0], [1, 3, 7, 0]])
    return check_gradients(Transformer(config, rng=seed), source_ids, decoder_input_ids)


def demo_data(seed: int = 0) -> tuple[Request, Pairs]:
    """What to train on, and pairs that neither training nor validation will see."""
    pairs = generate_pairs(TRAINING_PAIRS + VALIDATION_PAIRS + UNSEEN_PAIRS, seed)
    pairs = [pair for pair in pairs if pair[0] != SHOWCASE]
    unseen, valid = pairs[:UNSEEN_PAIRS], pairs[UNSEEN_PAIRS : UNSEEN_PAIRS + VALIDATION_PAIRS]
    return Request(pairs[UNSEEN_PAIRS + VALIDATION_PAIRS :], valid, "toy", seed=seed), unseen


def may_write_to(folder: RunFolder) -> bool:
    """A demo may replace an earlier demo, which is known by its data, and no other run."""
    if not folder.model.exists():
        return not any(file.exists() for file in folder.files)
    plan = model_file.read(folder.model).run
    return plan is not None and plan["data"] == demo_data(plan["seed"])[0].fingerprints()


def translate_unseen(run: Run, unseen: Pairs) -> tuple[list[str], int]:
    """The translations, and how many of them are exactly right."""
    translations = Translator(run.model, run.tokenizer).translate(source for source, _ in unseen)
    right = sum(ours == target for ours, (_, target) in zip(translations, unseen, strict=True))
    return translations, right
