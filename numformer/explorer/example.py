"""From a source and a target as text to the ids that any kind of model and its loss are given."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.support.errors import InputError, listed
from numformer.swap import in_eval_mode
from numformer.tasks.classification.batches import framed
from numformer.tasks.classification.classifier import TextClassifier
from numformer.tasks.generation.batches import start_id
from numformer.tasks.generation.generator import TextGenerator
from numformer.tasks.text_model import TextModel
from numformer.tasks.translation.framing import framing_for
from numformer.tasks.translation.translator import Translator
from numformer.text import Tokenizer
from numformer.text.scoring import HAN
from numformer.text.sentences import plainly_spaced
from numformer.text.tokenizer import BYTE_IDS

MOST_TOKENS = 48  # on each side; with more, the pictures' labels could not be read
CUT_SHORT = "The translation was cut short, since the explorer has no room for more."
_MASK = "[MASK]"
_IN_A_WORD = re.compile(rf"(?!{HAN})[\w'’-]*|<0x..>")


@dataclass(frozen=True)
class Example:
    source: str
    target: str
    inputs: tuple[Array, ...]  # ids, (1, length) each: a translator has two, and other models one
    targets: Array  # an id for each row of logits
    unscored: int  # the target of a row that does not count in the loss
    tokens: Callable[[Sequence[int]], list[str]]  # names the ids of the inputs
    classes: Callable[[Sequence[int]], list[str]]  # and those of the targets
    words: list[tuple[str, range]]  # the target: each word, with any space before it, and its rows
    notes: tuple[str, ...] = ()  # what was assumed

    def only(self, word: int) -> "Example":
        """With a loss on this word alone."""
        if not 0 <= word < len(self.words):
            raise InputError(f"the target has no word {word + 1}")
        counts = np.isin(np.arange(self.targets.size), self.words[word][1])
        targets = np.where(counts.reshape(self.targets.shape), self.targets, self.unscored)
        return replace(self, targets=targets)


def example_for(loaded: Any, source: str, target: str = "") -> Example:
    """`loaded` is what `nf.load` returns. Without a target, the model's own answer is taken."""
    if not isinstance(loaded, Translator | TextModel) or loaded.tokenizer is None:
        raise InputError("the explorer needs a model with its tokenizer, such as nf.load returns")
    source, target = (unicodedata.normalize("NFC", text) for text in (source, target))
    if not plainly_spaced(source):
        raise InputError("the source is blank, so there is nothing to follow through the model")
    make = next(make for kind, make in _MAKERS.items() if isinstance(loaded, kind))
    example = make(loaded, source, target)
    if isinstance(loaded.tokenizer, Tokenizer) and any(
        np.isin(ids, BYTE_IDS).any() for ids in example.inputs
    ):
        unknown = (
            "Tokens such as <0xE4> are the bytes of characters that this model never saw. It has "
            "learned nothing about them."
        )
        return replace(example, notes=(*example.notes, unknown))
    return example


def _translation(translator: Translator, source: str, target: str) -> Example:
    tokenizer, source, target = translator.tokenizer, plainly_spaced(source), target.strip()
    framing = framing_for(tokenizer, translator.prefix)
    read = _checked("source", translator, framing.source(source))
    notes = []
    if target:
        written = _checked("target", translator, framing.target(target))
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that it was cut short, which is said below
            (target,) = translator.translate([source])
        written = framing.target(target)
        if len(written) > _room(translator):
            written = written[: _room(translator) - 1] + [framing.end_id]
            target = tokenizer.decode(written)
            notes.append(CUT_SHORT)
    pieces = tokenizer.pieces(written)
    starts = [0, *(r for r in range(1, len(pieces)) if not _goes_on(pieces[r - 1], pieces[r]))]
    words = [
        (" " * pieces[a].startswith(" ") + tokenizer.decode(written[a:b]) or pieces[a], range(a, b))
        for a, b in pairwise([*starts, len(written)])
    ]
    inputs = np.array([read]), np.array([[framing.start_id, *written[:-1]]])
    names = tokenizer.pieces
    return Example(source, target, inputs, np.array([written]), 0, names, names, words, (*notes,))


def _goes_on(before: str, piece: str) -> bool:
    """Are both in one word? Chinese has no spaces, so there each token stands for a word."""
    return all(_IN_A_WORD.fullmatch(each) for each in (before.removeprefix(" "), piece))


def _continuation(generator: TextGenerator, source: str, target: str) -> Example:
    """The loss is on TARGET as it goes on from SOURCE or, with no target, on SOURCE itself."""
    tokenizer = generator.tokenizer
    given = tokenizer.encode(source)
    ids = [start_id(tokenizer)] * (len(given) < 2 and not target) + given
    first_scored = len(ids) if target else 1
    if target:
        is_joined = source[-1].isspace() or not target[0].isalnum()
        more = target if is_joined else f" {target}"
        whole = tokenizer.encode(source + more)
        # A token may hold the end of one and the beginning of the other. It is then the target's.
        shared = (row for row, pair in enumerate(zip(ids, whole, strict=False)) if len({*pair}) > 1)
        ids, first_scored = whole, max(1, next(shared, len(ids)))
    _checked("text", generator, ids[1:])
    targets = [-1] * (first_scored - 1) + ids[first_scored:]
    notes = ("Each token of the text is predicted from those before it.",) * (not target)
    return replace(_by_token(generator, source, target, ids[:-1], targets), notes=notes)


def _label(classifier: TextClassifier, source: str, target: str) -> Example:
    tokenizer, source = classifier.tokenizer, source.strip()
    ids = _checked("text", classifier, framed(tokenizer.encode(source), tokenizer))
    labels = classifier.labels or list(map(str, range(classifier.model.config.num_classes)))
    target = target or classifier.classify([source])[0][0]
    if target not in labels:
        raise InputError(f"{target!r} is no label of this model; it has {listed(labels, 12)}")

    def named(numbers: Sequence[int]) -> list[str]:
        return [labels[number] for number in numbers]

    inputs, targets = (np.array([ids]),), np.array([labels.index(target)])
    words = [(target, range(1))]
    return Example(source, target, inputs, targets, -1, tokenizer.pieces, named, words)


def _blanks(masked: TextModel, source: str, target: str) -> Example:
    tokenizer = masked.tokenizer
    ids = _checked("text", masked, tokenizer.encode(source))
    blanks = [row for row, piece in enumerate(tokenizer.pieces(ids)) if piece == _MASK]
    if not blanks:
        raise InputError(f"this model fills in blanks, so write {_MASK} for a word of the source")
    if target:
        wanted = tokenizer.encode(target, framed=False)
    else:
        with in_eval_mode(masked.model):
            wanted = masked.model.forward(np.array([ids]))[0, blanks].argmax(axis=-1).tolist()
    if len(wanted) != len(blanks):
        raise InputError(
            f"the target needs one token for each of the {len(blanks)} {_MASK}, but it is "
            f"{listed(tokenizer.pieces(wanted), 12) if wanted else 'blank'}"
        )
    targets = np.full(len(ids), -1)
    targets[blanks] = wanted
    return _by_token(masked, source, tokenizer.decode(wanted), ids, targets.tolist())


_MAKERS: dict[type, Callable[[Any, str, str], Example]] = {
    Translator: _translation,
    TextGenerator: _continuation,
    TextClassifier: _label,
    TextModel: _blanks,
}


def _by_token(
    loaded: TextModel, source: str, target: str, ids: list[int], targets: list[int]
) -> Example:
    names = loaded.tokenizer.pieces
    words = [(names([id])[0], range(row, row + 1)) for row, id in enumerate(targets) if id >= 0]
    return Example(source, target, (np.array([ids]),), np.array([targets]), -1, names, names, words)


def _room(loaded: Translator | TextModel) -> int:
    return int(min(MOST_TOKENS, loaded.model.config.max_length))


def _checked(what: str, loaded: Translator | TextModel, ids: list[int]) -> list[int]:
    if len(ids) > _room(loaded):
        raise InputError(
            f"the {what} has {len(ids):,} tokens, and the explorer has room for {_room(loaded)}; "
            "try one short sentence"
        )
    return ids
