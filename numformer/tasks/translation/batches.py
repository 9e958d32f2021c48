"""From sentence pairs to batches of ids."""

import hashlib
import re
from collections.abc import Sequence

import numpy as np

from numformer.core import Array
from numformer.support.special_tokens import END_ID, START_ID
from numformer.text import Tokenizer
from numformer.text.padding import pad

Pairs = Sequence[tuple[str, str]]


def plainly_spaced(source: str) -> str:
    """A no-break space or a tab looks like a space, and a soft hyphen like nothing at all."""
    return re.sub(r"[^\S ]", " ", re.sub("[\u00ad\u200b\u2060\ufeff]", "", source)).strip()


class Corpus:
    """Tokenised pairs. Those too long for the model are left out."""

    def __init__(self, pairs: Pairs, tokenizer: Tokenizer, max_length: int) -> None:
        self.pairs: list[tuple[list[int], list[int]]] = []
        for source, target in pairs:
            ids = (tokenizer.encode(plainly_spaced(source)), tokenizer.encode(target))
            if max(map(len, ids)) < max_length:  # one place is kept for the end token
                self.pairs.append(ids)
        # A translation may always be twice its source and a little more, so only longer ones count.
        longer = [len(target) for source, target in self.pairs if len(target) > 2 * len(source) + 5]
        self.longest_target = max(longer, default=0)
        self.lengths = np.array([max(map(len, ids)) + 1 for ids in self.pairs], dtype=int)

    def __len__(self) -> int:
        return len(self.pairs)

    def plan(self, batch_tokens: int, rng: np.random.Generator) -> list[Array]:
        """One epoch: the indices of each batch's pairs.

        Pairs of similar length go together, so that little of a batch is padding. Each side of a
        batch has at most `batch_tokens` tokens, padding included, unless one pair alone has more.
        """
        shuffled = rng.permutation(len(self.pairs))
        order = shuffled[np.argsort(self.lengths[shuffled], kind="stable")]
        starts = [0]
        for index, length in enumerate(self.lengths[order].tolist()):
            if index > starts[-1] and (index - starts[-1] + 1) * length > batch_tokens:
                starts.append(index)
        batches = np.split(order, starts[1:]) if self.pairs else []
        return [batches[index] for index in rng.permutation(len(batches))]

    def batch(self, indices: Array) -> tuple[Array, Array, Array]:
        """Source ids, decoder input ids and target ids.

        Teacher forcing: the decoder's input is the target moved one place to the right, so at
        each position it reads the true previous token and must predict the present one.
        """
        pairs = [self.pairs[index] for index in indices]
        return (
            pad([[*source, END_ID] for source, _ in pairs]),
            pad([[START_ID, *target] for _, target in pairs]),
            pad([[*target, END_ID] for _, target in pairs]),
        )


def hold_out(pairs: Pairs, seed: int) -> tuple[Pairs, Pairs]:
    """Split into training and validation pairs: 5% of the source sentences, at most 1,000.

    A source with several translations stays on one side, or validation would reward memorising.
    """

    def shuffled_place(source: str) -> bytes:
        return hashlib.sha256(f"{seed} {source}".encode(errors="surrogatepass")).digest()

    sources = sorted({source for source, _ in pairs}, key=shuffled_place)
    held = set(sources[: min(len(sources) // 20, 1000)])
    return [p for p in pairs if p[0] not in held], [p for p in pairs if p[0] in held]
