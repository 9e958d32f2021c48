"""Text in, text out."""

import math
import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from numformer.core import Array
from numformer.decoding import CachedStepper, UncachedStepper, beam_search, greedy_search
from numformer.decoding.predictor import Predictor
from numformer.mixing import allows
from numformer.model import T5
from numformer.recording import is_recorded, record
from numformer.support.allocator import keep_freed_memory
from numformer.support.errors import InputError
from numformer.support.special_tokens import PAD_ID
from numformer.support.threads import in_threads
from numformer.swap import in_eval_mode
from numformer.tasks.translation.framing import Framing, framing_for
from numformer.text.padding import of_equal_length, pad
from numformer.text.sentences import joined, plainly_spaced, sentences_of
from numformer.weights import model_file

LENGTH_PENALTY = 1.5  # chosen on Multi30k's validation set; at 1, translations are 7% too short
T5_LENGTH_PENALTY = 0.6  # its paper's; at 1.5, it repeats itself up to the length limit
MAX_BEAM_SIZE = 1000  # where one sentence of the packaged model takes about 200 MB
_TOKENS_PER_BATCH = 32_768  # a source token counts once, and once more for each beam
_TOKENS_PER_T5_BATCH = 6144  # its keys and values take eight times the memory


@dataclass(frozen=True)
class AttentionMaps:
    """Where the model looked while it translated one sentence."""

    translation: str
    source_tokens: list[str]
    decoder_input_tokens: list[str]  # the start token, then the translation
    target_tokens: list[str]  # the translation, then the end token
    weights: dict[str, list[Array]]  # "encoder", "decoder", "cross": one (H, Q, K) for each layer

    def labels(self, kind: str) -> tuple[list[str], list[str]]:
        """The query and key tokens of a map. A decoder's query is named by the token it writes."""
        return {
            "encoder": (self.source_tokens, self.source_tokens),
            "decoder": (self.target_tokens, self.decoder_input_tokens),
            "cross": (self.target_tokens, self.source_tokens),
        }[kind]


class Translator:
    """A model with its tokenizer. Even a short source may get `longest_target` tokens.

    `whole_lines` is for a model that has learned to read several sentences at once. `prefix` is
    put before each sentence, and tells a T5 what to do. One that does not begin with "translate"
    is put before a whole line.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        longest_target: int = 0,
        whole_lines: bool = False,
        prefix: str = "",
    ):
        self.model = model
        self.tokenizer = tokenizer
        self.longest_target = longest_target
        self.whole_lines = whole_lines
        self.prefix = prefix

    @property
    def _framing(self) -> Framing:
        if self.tokenizer is None:
            raise InputError("this model came without a tokenizer, so it reads ids and no text")
        return framing_for(self.tokenizer, self.prefix)

    def translate(
        self,
        sentences: Iterable[str],
        beam_size: int = 5,
        *,
        length_penalty: float | None = None,
        cache: bool = True,
    ) -> list[str]:
        """One line of text for each line. A beam of 1 is greedy search.

        A line is translated sentence by sentence, and a blank one gives an empty one. A sentence
        that is longer than the model can read is refused. `length_penalty` is by default 1.5,
        or 0.6 for a T5.
        """
        if isinstance(sentences, str):
            raise TypeError("translate takes a list of sentences: write translate([text])")
        lines = self._sentences(sentences)
        sources = [ids for line in lines for ids in line]
        found = self._search(sources, beam_size, length_penalty, cache)
        written, framing = map(self._decode, found), self._framing
        if lacking := [
            s for s, t in zip(sources, found, strict=True) if framing.has_unknown(s + t)
        ]:
            warnings.warn(
                f"{len(lacking):,} translation(s) lack characters that this model has no token "
                f"for, first that of {self._beginning(lacking[0])}",
                stacklevel=2,
            )
        return [joined([next(written) for _ in line]) for line in lines]

    def attention(self, sentence: str, beam_size: int = 5) -> AttentionMaps:
        """Translate one sentence, and return every layer's attention weights for it.

        The result has `.translation`, `.weights[kind]` and `.labels(kind)`, where the kind is
        "encoder", "decoder" or "cross".
        """
        ((source, *more),) = self._sentences([sentence])
        if more:
            raise InputError("the model reads one sentence at a time, so give only one")
        if not source:
            raise InputError("the sentence is blank, so there is no attention to show")
        (written,) = self._search([source], beam_size, None, cache=True)
        target = [*written, self._framing.end_id][: self.model.config.max_length]
        decoder_input = [self._framing.start_id, *target[:-1]]
        model = Predictor(self.model).model
        with in_eval_mode(model), record(model):  # so that a Recomputed layer keeps its weights
            model.forward(pad([source]), pad([decoder_input]))
        return AttentionMaps(
            translation=self._decode(written),
            source_tokens=self.tokenizer.pieces(source),
            decoder_input_tokens=self.tokenizer.pieces(decoder_input),
            target_tokens=self.tokenizer.pieces(target),
            weights={
                kind: [weights[0] for weights in layers]
                for kind, layers in model.attention_weights().items()
            },
        )

    def save(self, path: str | PathLike[str], *, float16: bool = False) -> None:
        """Write one file that `load` reads. With `float16` it is under half the size."""
        contents = model_file.Saved(
            self.model,
            self.tokenizer,
            longest_target=self.longest_target,
            whole_lines=self.whole_lines,
            prefix=self.prefix,
        )
        model_file.write(Path(path), contents, float16=float16)

    def _sentences(self, lines: Iterable[str]) -> list[list[list[int]]]:
        """For each line, the ids of each of its sentences. A blank one has none."""
        # Given several sentences to translate, T5 leaves some out. But a summary needs them all.
        is_other_task = self.prefix.strip() and not self.prefix.lower().startswith("translate")
        whole_lines, found = self.whole_lines or is_other_task, []
        for line in lines:
            if not isinstance(line, str):
                raise InputError(f'a sentence must be text, not {line!r}; write "" for a blank one')
            line = plainly_spaced(unicodedata.normalize("NFC", line))  # as in training
            found.append(list(map(self._encode, [line] if whole_lines else sentences_of(line))))
        return found

    def _encode(self, sentence: str) -> list[int]:
        ids = self._framing.source(sentence) if sentence else []
        if PAD_ID in ids:
            (padding,) = self.tokenizer.pieces([PAD_ID])
            raise InputError(f"{padding} means padding to this model; take it out of {sentence!r}")
        if (length := len(ids) - 1) > (room := self.model.config.max_length - 1):
            raise InputError(
                f"the sentence that begins {sentence[:30]!r} is too long: it has {length:,} "
                f"tokens, and the limit is {room}. Cut it into shorter ones"
            )
        return ids

    def _decode(self, ids: list[int]) -> str:
        return " ".join(self._framing.text(ids).splitlines()).strip()

    def _beginning(self, source: list[int]) -> str:
        """For a message."""
        text = self._decode(source).removeprefix(self._framing.prefix).lstrip()
        return repr(text[:30] or "<unk>")

    def _search(
        self, sources: list[list[int]], beam_size: int, length_penalty: float | None, cache: bool
    ) -> list[list[int]]:
        if not 1 <= beam_size <= MAX_BEAM_SIZE:
            raise InputError(f"the beam size must be from 1 to {MAX_BEAM_SIZE:,}, not {beam_size}")
        stepper_class = CachedStepper if cache else UncachedStepper
        framing, is_t5 = self._framing, isinstance(self.model, T5)
        if length_penalty is None:
            length_penalty = T5_LENGTH_PENALTY if is_t5 else LENGTH_PENALTY
        cut_short: list[int] = []

        def search(batch: list[int]) -> list[list[int]]:
            stepper = framing.for_search(
                stepper_class(self.model, pad([sources[i] for i in batch]))
            )
            limits = [self._limit(sources[i]) for i in batch]
            rows: list[int] = []
            if beam_size == 1:
                written = greedy_search(stepper, limits, banned=framing.banned)
                rows += [row for row, ids in enumerate(written) if len(ids) == limits[row]]
            else:
                options: Any = {"length_penalty": length_penalty, "banned": framing.banned}
                written = beam_search(stepper, limits, beam_size, cut_short=rows, **options)
            cut_short.extend(batch[row] for row in rows)
            return list(map(framing.from_search, written))

        together = (
            len(sources) > 1 and not is_recorded(self.model) and allows(self.model, "batches")
        )
        most = _TOKENS_PER_T5_BATCH if is_t5 else _TOKENS_PER_BATCH
        batches = _batches(sources, most // (1 + beam_size) if together else 1)
        if together and not allows(self.model, "padding"):
            batches = of_equal_length(batches, sources)
        if together and len(batches) > 1:
            keep_freed_memory()
        outputs: list[list[int]] = [[] for _ in sources]
        found = in_threads(search, batches) if together else map(search, batches)
        for batch, results in zip(batches, found, strict=True):
            for index, ids in zip(batch, results, strict=True):
                outputs[index] = ids
        if cut_short:
            first = sources[min(cut_short)]
            warnings.warn(
                f"{len(cut_short):,} translation(s) reached the length limit and may be cut short, "
                f"first that of {self._beginning(first)}, at {self._limit(first)} tokens",
                stacklevel=3,
            )
        return outputs

    def _limit(self, source: list[int]) -> int:
        """The most tokens to write, with the end token."""
        return min(max(2 * len(source), self.longest_target) + 10, self.model.config.max_length)


def _batches(sources: list[list[int]], most_tokens: int) -> list[list[int]]:
    """The indices of the sentences that are not blank, in groups of similar length.

    None has over `most_tokens` with its padding, unless one sentence alone has. As far as that
    allows, they are equal in work and even in number, so that two threads finish together.
    """
    lengths = {index: len(ids) for index, ids in enumerate(sources) if ids}
    tokens = 2 * sum(lengths.values())  # with room for padding
    count = 2 * math.ceil(tokens / most_tokens / 2) if tokens > most_tokens else 1
    work = {index: length**1.3 for index, length in lengths.items()}  # attention grows faster
    batches: list[list[int]] = []
    dealt, share = 0.0, sum(work.values()) / count
    for index in sorted(lengths, key=lambda i: -lengths[i]):
        has_its_share = dealt + work[index] / 2 >= share * len(batches)
        if has_its_share or (len(batches[-1]) + 1) * lengths[batches[-1][0]] > most_tokens:
            batches.append([])
        batches[-1].append(index)
        dealt += work[index]
    return batches
