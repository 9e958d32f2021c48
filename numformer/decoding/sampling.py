"""Letting a language model write: each token is drawn by chance from its predictions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from numformer.cache import Cache
from numformer.core import Array, Layer
from numformer.decoding.predictor import Predictor
from numformer.layers import Softmax
from numformer.support.checks import check_above_zero, check_sizes


def next_token_chances(
    logits: Array, temperature: float = 1.0, top_k: int | None = None, top_p: float = 1.0
) -> Array:
    """From (V,) logits to the (V,) probabilities that a token is drawn with.

    A `temperature` of 1 takes the model at its word, and 0 always takes the likeliest token.
    Only the `top_k` likeliest are kept, and of those, the fewest that hold a share `top_p`.
    """
    ids, chances = np.arange(len(logits)), np.zeros(len(logits))
    if temperature == 0:
        chances[logits.argmax()] = 1
        return chances
    if top_k or top_p < 1:
        ids = np.argsort(-logits, kind="stable")[:top_k]  # the likeliest first
    with np.errstate(over="ignore"):  # near a temperature of 0, the others fall to -inf
        kept = Softmax().forward((logits[ids] - logits.max()) / temperature)
    if top_p < 1:
        kept = kept[: np.searchsorted(np.cumsum(kept), top_p) + 1]  # up to the one that gets there
    chances[ids[: len(kept)]] = kept / kept.sum()
    return chances


def pick_token(chances: Array, uniform: float) -> int:
    """Lay the chances end to end from 0 to 1, and return the id whose stretch holds `uniform`."""
    ends = np.cumsum(chances)
    return int(np.searchsorted(ends, uniform * ends[-1], side="right"))  # ends[-1] is about 1


@dataclass(frozen=True)
class Sampler:
    """The settings of `next_token_chances`, and ids that are never drawn.

    A `repetition_penalty` above 1 lowers the logit of each id that the text has already (Keskar and
    others, 2019). It divides a positive logit, and multiplies a negative one.
    """

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    banned: Sequence[int] = ()
    repetition_penalty: float = 1.0

    def __post_init__(self) -> None:
        check_sizes(top_k=1 if self.top_k is None else self.top_k)
        check_above_zero(repetition_penalty=self.repetition_penalty)
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"temperature must be 0 or more, not {self.temperature!r}")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top_p must be above 0 and at most 1, not {self.top_p!r}")

    def draw(self, logits: Array, rng: np.random.Generator, earlier: Sequence[int] = ()) -> int:
        """One id, from (V,) logits. `earlier` are the ids of the text so far."""
        logits = logits.astype(np.float64)
        if (penalty := self.repetition_penalty) != 1:
            seen = list(earlier)
            logits[seen] *= np.where(logits[seen] < 0, penalty, 1 / penalty)
        logits[list(self.banned)] = -np.inf
        chances = next_token_chances(logits, self.temperature, self.top_k, self.top_p)
        return int(pick_token(chances, rng.random()))


def continuations(
    model: Layer,
    prompts: Sequence[Sequence[int]],
    sampler: Sampler,
    rng: np.random.Generator,
    *,
    context: int,
    cached: bool = True,
) -> Iterator[list[int]]:
    """The next id of every prompt, again and again. Shorter prompts are padded on the left.

    The model sees at most `context` ids of a text. Dropping one would move all the others, and so
    spoil the cache at every step. Instead, a text that no longer fits is cut to its last 3/4.
    """
    predictor = Predictor(model)
    texts, cache = [list(prompt[-context:]) for prompt in prompts], None
    while True:
        may_cache = cached and predictor.allows("cache")
        if cache is None or not may_cache:
            ids, hide = padded_on_the_left(texts)
            cache = Cache(last_only=True) if may_cache else None
        *_, logits = predictor.read(ids, hide, cache)
        new = [sampler.draw(row[-1], rng, text) for row, text in zip(logits, texts, strict=True)]
        yield new
        ids, hide = np.array(new)[:, None], None  # (B, 1): the cache has all the rest
        for text, token in zip(texts, new, strict=True):
            text.append(token)
            if len(text) > context:
                del text[: -math.ceil(0.75 * context)]
                cache = None


def padded_on_the_left(texts: list[list[int]]) -> tuple[Array, Array | None]:
    """(B, T) ids in which all texts end together, and where their padding is, if they have any."""
    gaps = max(map(len, texts)) - np.array([len(text) for text in texts])
    ids = np.array([[0] * gap + text for gap, text in zip(gaps, texts, strict=True)])
    return ids, np.arange(ids.shape[1]) < gaps[:, None] if gaps.any() else None
