"""The demo's translator, built from a student's own code."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from numformer.core import Array, named_layers
from numformer.exercises.catalogue.cases import padded
from numformer.exercises.marking.results import Result
from numformer.exercises.own_code import OwnCode
from numformer.exercises.syllabus import NAMES, answers, exercise_named
from numformer.layers import CrossEntropy
from numformer.model import Transformer
from numformer.optim import Adam
from numformer.support.special_tokens import END_ID, PAD_ID, START_ID
from numformer.tasks.translation.batches import Corpus
from numformer.tasks.translation.presets import PRESETS
from numformer.tasks.translation.translator import Translator
from numformer.text import Tokenizer
from numformer.text.bpe import merge_pair
from numformer.text.tokenizer import BYTE_IDS
from numformer.training import Trainer
from numformer.training.batching import Pairs

# The demo's data and model. The demo trains with Muon, but Adam is what the student wrote.
RECIPE = PRESETS["toy"].changed(
    optimizer="adam", learning_rate=0.005, warmup_steps=100, default_epochs=6
)
BEAM_SIZE = 4
_NO_PART = ("central_differences", "rms_norm", "rotary", "swiglu")
USED = tuple(n for n in NAMES if n not in _NO_PART and exercise_named(n).chapter <= 11)


class OwnModel(OwnCode):
    def __init__(self, results: Sequence[Result], folder: Path, pairs: Pairs, seed: int = 0):
        super().__init__(results, folder)
        self.seed = seed
        if merge := self.theirs.get(merge_pair):  # a list passes the exercise, but is no dict key
            self.theirs[merge_pair] = lambda *arguments: tuple(map(int, merge(*arguments)))
        with self._running():
            self.tokenizer = Tokenizer.learn((t for pair in pairs for t in pair), RECIPE.merges)
            self.config = RECIPE.config(len(self.tokenizer))
            self.corpus = Corpus(pairs, self.tokenizer, self.config.max_length)
            self.model = self._version(Transformer)(self.config, rng=seed)
            self.criterion = padded(self._version(CrossEntropy)(RECIPE.label_smoothing))

    def ownership(self) -> str:
        """Whose each part is, and how many of the layers in the model that was really built."""
        layers = [layer for _, layer in named_layers(self.model)] + [self.criterion]
        own = sum(not type(layer).__module__.startswith("numformer.") for layer in layers)
        summary = f"{own} of the {len(layers)} layers in this model, with its loss, run your code."
        if own == len(layers):
            summary += "\nEvery gradient in this translator is yours."
        return f"{self._whose(USED)}\n\n{summary}"

    def train(self, epochs: int, on_epoch: Callable[[int, float], None]) -> None:
        rng = np.random.default_rng(self.seed)
        with self._running():
            optimizer = self._version(Adam)(self.model.parameters(), RECIPE.learning_rate)
            trainer = Trainer(
                self.model.train(),
                optimizer,
                clip_norm=RECIPE.clip_norm,
                seed=None,
                criterion=self.criterion,
            )
        for epoch in range(1, epochs + 1):
            batches, losses = self.corpus.plan(RECIPE.batch_tokens, rng), []
            with self._running():
                for rows in batches:
                    done = trainer.steps / (epochs * len(batches))
                    optimizer.lr = RECIPE.rate_at(trainer.steps + 1, done, self.config.d_model)
                    losses.append(trainer.step(*self.corpus.batch(rows)))
            on_epoch(epoch, float(np.mean(losses)))

    def translate(self, sentences: Sequence[str], *, beam: bool = False) -> list[str]:
        self.model.eval()
        with self._running():
            return [self._translated(sentence, beam) for sentence in sentences]

    def save(self, path: Path) -> None:
        """The weights, in a file that `numformer translate --model` reads."""
        model = Transformer(self.config)
        model.load_state_dict({name: p.value for name, p in self.model.named_parameters()})
        Translator(model, self.tokenizer).save(path)

    def _translated(self, sentence: str, beam: bool) -> str:
        source_ids = np.array([[*self.tokenizer.encode(sentence), END_ID]])

        def next_log_probs(tokens: Sequence[int]) -> Array:
            logits = self.model.forward(source_ids, np.array([tokens]))[0, -1]
            log_probs: Array = logits - np.logaddexp.reduce(logits)
            log_probs[[PAD_ID, START_ID, *BYTE_IDS]] = -np.inf
            return log_probs

        limit = 2 * source_ids.size + 10
        if beam:
            ids = self._version(answers.beam_search)(next_log_probs, limit, BEAM_SIZE, 1.0)
        else:
            ids = self._version(answers.greedy_search)(next_log_probs, limit)
        return self.tokenizer.decode(map(int, ids))
