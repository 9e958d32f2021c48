"""A classifier with its tokenizer: text in, a label out."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from numformer.decoding.predictor import Predictor
from numformer.layers import Softmax
from numformer.tasks.classification.batches import Texts, framed
from numformer.tasks.text_model import TextModel, warn_of_long
from numformer.text.padding import of_equal_length

_TOKENS_PER_BATCH = 512


class TextClassifier(TextModel):
    """A Classifier with its tokenizer and its `labels`."""

    def classify(self, texts: Iterable[str]) -> list[tuple[str, float]]:
        """For each text, the likeliest label and its probability."""
        if isinstance(texts, str):
            raise TypeError("classify takes a list of texts: write classify([text])")
        encoded, limit = [self._encode(text) for text in texts], self.model.config.max_length
        batches = Texts(encoded, limit)
        if batches.cut_short:
            what = f"of {batches.cut_short:,} text(s) that are too long, the longest"
            warn_of_long(what, max(map(len, encoded)), f"the first {limit:,}")
        predictor = Predictor(self.model)
        size = _TOKENS_PER_BATCH if predictor.allows("batches") else 1
        plan: Any = batches.plan(size, np.random.default_rng(0))
        if not predictor.allows("padding"):
            plan = of_equal_length(plan, batches.texts)
        chances = np.zeros((len(encoded), self.model.config.num_classes))
        for rows in plan:
            logits = predictor.forward(batches.ids(rows), **batches.masks(rows))
            chances[rows] = Softmax().forward(logits)
        labels = self.labels or [str(number) for number in range(chances.shape[1])]
        return [(labels[row.argmax()], float(row.max())) for row in chances]

    def _encode(self, text: str) -> list[int]:
        clean = unicodedata.normalize("NFC", text).strip() if isinstance(text, str) else text
        return framed(super()._encode(clean), self.tokenizer)  # cleaned as in training
