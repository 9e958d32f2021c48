"""The demo: a toy model learns the generated grammar, and is tested on sentences it never saw."""

from numformer.tasks.translation.task import SentencePairs
from numformer.text.grammar import generate_pairs
from numformer.training.batching import Pairs
from numformer.training.folder import RunFolder
from numformer.weights import model_file

TRAINING_PAIRS, VALIDATION_PAIRS, UNSEEN_PAIRS = 6000, 200, 500
SHOWCASE = "I know that the old dog has helped a small girl in the garden."


def demo_data(seed: int = 0) -> tuple[SentencePairs, Pairs]:
    """What to train on, and pairs that neither training nor validation will see."""
    pairs = generate_pairs(TRAINING_PAIRS + VALIDATION_PAIRS + UNSEEN_PAIRS, seed)
    pairs = [pair for pair in pairs if pair[0] != SHOWCASE]
    unseen, valid = pairs[:UNSEEN_PAIRS], pairs[UNSEEN_PAIRS : UNSEEN_PAIRS + VALIDATION_PAIRS]
    return SentencePairs(pairs[UNSEEN_PAIRS + VALIDATION_PAIRS :], valid), unseen


def may_write_to(folder: RunFolder) -> bool:
    """A demo may replace an earlier demo, which is known by its data, and no other run."""
    if not folder.model.exists():
        return not any(file.exists() for file in folder.files)
    plan = model_file.read(folder.model).run
    return plan is not None and plan["data"] == demo_data(plan["seed"])[0].fingerprints()
