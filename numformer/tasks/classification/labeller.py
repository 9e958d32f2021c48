"""A classifier with its tokenizer: text in, a label out."""

import unicodedata
from collections.abc import Iterable

import numpy as np

from numformer.layers import Softmax
from numformer.model.stock import is_stock
from numformer.swap import in_eval_mode
from numformer.tasks.classification.batches import Texts, framed
from numformer.tasks.text_model import TextModel, warn_of_long

_TOKENS_PER_BATCH = 512


class Labeller(TextModel):
    def classify(self, texts: Iterable[str]) -> list[tuple[str, float]]:
        """For each text, the likeliest label and its probability."""
        if isinstance(texts, str):
            raise TypeError("classify takes a list of texts: write classify([text])")
        encoded, limit = [self._encode(text) for text in texts], self.model.config.max_length
        batches = Texts(encoded, limit)
        if batches.cut_short:
            what = f"of {batches.cut_short:,} text(s) that are too long, the longest"
            warn_of_long(what, max(map(len, encoded)), f"the first {limit:,}")
        # Other layers may mix rows or read padding, so they get each text alone.
        size = _TOKENS_PER_BATCH if is_stock(self.model) else 1
        chances = np.zeros((len(encoded), self.model.config.num_classes))
        with in_eval_mode(self.model):
            for rows in batches.plan(size, np.random.default_rng(0)):
                logits = self.model.forward(batches.ids(rows), **batches.masks(rows))
                chances[rows] = Softmax().forward(logits)
        labels = self.labels or [str(number) for number in range(chances.shape[1])]
        return [(labels[row.argmax()], float(row.max())) for row in chances]

    def _encode(self, text: str) -> list[int]:
        clean = unicodedata.normalize("NFC", text).strip() if isinstance(text, str) else text
        return framed(super()._encode(clean), self.tokenizer)  # cleaned as in training
