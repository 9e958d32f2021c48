"""Talking with a language model, turn by turn."""

import warnings
from collections.abc import Iterator

import numpy as np

from numformer.cache import Cache
from numformer.core import Array, Layer
from numformer.decoding.predictor import Predictor
from numformer.decoding.sampling import Sampler
from numformer.support.errors import InputError
from numformer.tasks.generation.streaming import as_text
from numformer.text.chat_template import ChatTemplate, common_length


class Conversation:
    """What `TextGenerator.chat` returns. `messages` has every turn, as a role and its content.

    The KV cache is kept between turns, so the model reads only what is new.
    """

    def __init__(
        self,
        model: Layer,
        template: ChatTemplate,
        system: str | None,
        sampler: Sampler,
        rng: np.random.Generator,
        *,
        tokens: int,
        context: int,
    ) -> None:
        self.messages = [] if system is None else [{"role": "system", "content": system}]
        self._predictor, self._template = Predictor(model), template
        self._sampler, self._rng, self._tokens, self._context = sampler, rng, tokens, context
        self._cache: Cache | None = None
        self._cached: list[int] = []  # the ids that it holds
        self._has_warned = False

    def reply(self, text: str) -> str:
        """The model's answer to `text`. Both are added to `messages`."""
        return "".join(self.stream(text))

    def stream(self, text: str) -> Iterator[str]:
        """The same, piece by piece. If you stop early, the pieces so far are the answer."""
        if not isinstance(text, str):
            raise InputError(f"text is needed, not {text!r}")
        question, answer = {"role": "user", "content": text}, {"role": "assistant", "content": ""}
        prompt = self._prompt([*self.messages, question])
        self.messages += [question, answer]
        for piece in as_text(self._template.tokenizer, [], self._write(prompt), broken="\ufffd"):
            answer["content"] += piece
            yield piece

    def _prompt(self, messages: list[dict[str, str]]) -> list[int]:
        """The oldest turns are left out until an answer has room. The system's message stays."""
        room = self._context - min(self._tokens, max(self._context // 4, 1))
        first = 1 if messages[0]["role"] == "system" else 0
        while len(ids := self._template.prompt(messages)) > room and len(messages) > first + 2:
            del messages[first : first + 2]
            if not self._has_warned:
                self._has_warned = True
                full = f"the model sees only {self._context:,} tokens"
                warnings.warn(f"{full}, so it no longer sees the oldest turns", stacklevel=3)
        if len(ids) >= self._context:
            raise InputError(
                f"with its template, this message has {len(ids):,} tokens. That leaves no room "
                f"for an answer, as the model sees only {self._context:,}"
            )
        return ids

    def _write(self, ids: list[int]) -> Iterator[int]:
        for _ in range(min(self._tokens, self._context - len(ids))):
            token = self._sampler.draw(self._logits_after(ids), self._rng, ids)
            if token in self._template.end_ids:
                return
            yield token
            ids = [*ids, token]

    def _logits_after(self, ids: list[int]) -> Array:
        """The cache is cut back to where it agrees with `ids`.

        It may not agree to its end: an answer that is read again as text can give other tokens.
        """
        cache, self._cache = self._cache, None  # so that Ctrl-C leaves no half-filled one
        agreed = common_length(self._cached, ids[:-1])
        if not self._predictor.allows("cache"):
            cache = None
        elif cache is not None and (cache.can_truncate or agreed == cache.length):
            cache.truncate(agreed)
        else:
            cache = Cache(last_only=True)
        new = ids if cache is None else ids[cache.length :]
        *_, logits = self._predictor.read(np.array([new]), None, cache)
        self._cached, self._cache = ids, cache
        return logits[0, -1]
