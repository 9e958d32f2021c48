"""From labelled texts to batches of ids and classes."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.support.errors import InputError, listed
from numformer.support.special_tokens import END_ID, START_ID
from numformer.tasks.classification.labels import respelled, tidied
from numformer.tasks.classification.presets import PRESETS
from numformer.tasks.text_task import TextPreset, TextTask
from numformer.text import Tokenizer
from numformer.text.padding import pad
from numformer.text.sentences import plainly_spaced
from numformer.training.batching import Pairs, by_similar_length, hold_out, short_hash
from numformer.training.run import Plan
from numformer.weights.model_file import Saved

MAX_CLASSES = 1000


def one_line(text: str) -> str:
    """With whole accents and single plain spaces, in training and afterwards alike."""
    return " ".join(plainly_spaced(unicodedata.normalize("NFC", text)).split())


def framed(ids: list[int], tokenizer: Any) -> list[int]:
    """The class is read off a first token that stands for no text, as BERT's [CLS] does."""
    return [START_ID, *ids, END_ID] if isinstance(tokenizer, Tokenizer) else ids


class Texts:
    """A text that is longer than `context` keeps its beginning, and its closing token."""

    ignore_id = -1  # no class has it

    def __init__(self, texts: list[list[int]], context: int, classes: Sequence[int] = ()) -> None:
        self.cut_short = sum(len(ids) > context for ids in texts)
        self.texts = [ids[:-1][: context - 1] + ids[-1:] for ids in texts]
        self.lengths, self.classes = np.array([*map(len, self.texts)], int), np.array(classes, int)

    def __len__(self) -> int:
        return len(self.texts)

    def plan(self, batch_tokens: int, rng: np.random.Generator) -> list[Array]:
        return by_similar_length(self.lengths, batch_tokens, rng)

    def ids(self, indices: Array) -> Array:
        return pad([self.texts[index] for index in indices])

    def batch(self, indices: Array) -> tuple[Array, Array]:
        return self.ids(indices), self.classes[indices]

    def masks(self, indices: Array) -> dict[str, Array]:
        lengths = self.lengths[indices]
        return {"hide": np.arange(lengths.max()) >= lengths[:, None]}  # (B, T)


class LabelledTexts(TextTask):
    """Unless validation texts are given, a tenth are held out."""

    kind = "classifier"
    bases = (kind, "masked model")

    def __init__(self, rows: Pairs, valid: Pairs | None = None, old_split: bool = False) -> None:
        self.old_split, self.changes = old_split, list[str]()
        if not old_split:
            rows, self.changes = tidied([(one_line(text), label) for text, label in rows])
        self.rows, self.counts = rows, Counter(label for _, label in rows)
        self.labels: list[str] | None = sorted(self.counts)
        if valid and not old_split:
            valid = respelled([(one_line(text), label) for text, label in valid], self.labels)
        self.valid = valid
        if not 2 <= len(self.counts) <= min(MAX_CLASSES, max(len(rows) // 2, 2)):
            raise InputError(
                f"there are {len(self.counts):,} label(s) in {len(rows):,} rows. There must be "
                f"from 2 to {MAX_CLASSES:,}, with two rows each or more; see --columns TEXT,LABEL"
            )
        if unknown := sorted({label for _, label in valid or ()} - self.counts.keys()):
            raise InputError(f"validation has the label(s) {listed(unknown)}, which training lacks")

    def split(self, seed: int) -> tuple[Pairs, Pairs]:
        if self.valid is None:
            return hold_out(self.rows, seed, 10, exact=self.old_split)
        return self.rows, self.valid

    def preset(self, name: str | None) -> tuple[str, TextPreset]:
        if (name := name or "laptop") not in PRESETS:
            raise InputError(f"--task classify has only the preset laptop, and no {name}")
        return name, PRESETS[name]

    def new_tokenizer(self, merges: int, seed: int) -> Tokenizer:
        return Tokenizer.learn((text for text, _ in self.split(seed)[0]), merges)

    def examples(self, contents: Saved, plan: Plan) -> tuple[Texts, Texts]:
        tokenizer = contents.tokenizer
        numbers = {label: number for number, label in enumerate(self.labels or ())}
        data, valid = (
            Texts(
                [framed(tokenizer.encode(text), tokenizer) for text, _ in rows],
                vars(plan.recipe)["context"],
                [numbers[label] for _, label in rows],
            )
            for rows in self.split(plan.seed)
        )
        return data, valid

    def fingerprints(self) -> dict[str, str]:
        tables = {"training data": self.rows, "validation data": self.valid}
        return {
            name: f"{len(rows):,} rows with hash {short_hash(rows)}" if rows else "held out"
            for name, rows in tables.items()
        }
