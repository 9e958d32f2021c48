"""From running text to batches: windows of it, each with its own next tokens as targets."""

import math
import re
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.support.errors import InputError
from numformer.tasks.generation.presets import PRESETS
from numformer.tasks.text_task import TextPreset, TextTask
from numformer.text.published import PublishedTokenizer
from numformer.text.tokenizer import RunningTextTokenizer, Tokenizer
from numformer.training.batching import short_hash
from numformer.training.run import Plan
from numformer.weights.model_file import Saved

MIN_CHARACTERS = 100
_PIECE = 1_000_000  # characters that are tokenised at once
_VALID_WORK = 200_000, 4096  # the most tokens that validation reads: a new model's, a tuned one's


def ids_of(text: str, tokenizer: Any) -> Array:
    """The start token, and then the ids of `text`, so that every one of those is predicted."""
    pieces = [np.array([start_id(tokenizer)], np.int32)]
    options = {"framed": False} if isinstance(tokenizer, PublishedTokenizer) else {}
    for start in range(0, len(text), _PIECE):
        pieces.append(np.array(tokenizer.encode(text[start : start + _PIECE], **options), np.int32))
    return np.concatenate(pieces)


def start_id(tokenizer: Any) -> int:
    """What stands before a text: a published model's own mark, or else a line break."""
    own = getattr(tokenizer, "start_id", None)
    return int(tokenizer.encode("\n")[-1] if own is None else own)


class Windows:
    """Side by side, they cover the text. With `shifting`, each epoch cuts it in other places."""

    ignore_id = -1  # past the end of the text

    def __init__(self, ids: Array, context: int, *, shifting: bool = False) -> None:
        self.ids, self.context, self.shifting = ids, min(context, len(ids) - 1), shifting

    def __len__(self) -> int:
        """In tokens."""
        return len(self.ids) - 1

    def plan(self, batch_tokens: int, rng: np.random.Generator) -> list[Array]:
        starts = np.arange(0, len(self), self.context)
        if self.shifting:
            starts = rng.permutation(np.maximum(starts - rng.integers(self.context), 0))
        return np.array_split(starts, math.ceil(len(starts) / max(batch_tokens // self.context, 1)))

    def batch(self, starts: Array) -> tuple[Array, Array]:
        places = starts[:, None] + np.arange(self.context + 1)  # (B, T + 1)
        ids = self.ids.take(places, mode="clip")
        return ids[:, :-1], np.where(places < len(self.ids), ids, self.ignore_id)[:, 1:]

    def masks(self, starts: Array) -> dict[str, Array]:
        return {}  # whatever fills the last window comes after the text, where none of it can look


def _every_tenth_piece(text: str) -> tuple[str, str]:
    """The rest, and those pieces. They are shuffled, since validation may read only the first."""
    size = min(len(text) // 20, 1000)
    pieces = re.findall(rf"(?s).{{1,{size}}}(?:[^\n]{{0,{size // 2}}}\n)?", text)  # to a line's end
    held = pieces[4::10]
    del pieces[4::10]
    return "".join(pieces), "".join(
        held[i] for i in np.random.default_rng(0).permutation(len(held))
    )


class PlainText(TextTask):
    """Unless validation text is given, a tenth is held out, in pieces from all over the text."""

    kind = "language model"
    bases = (kind,)

    def __init__(self, text: str, valid: str | None = None, old_split: bool = False) -> None:
        if len(text) < MIN_CHARACTERS:
            raise InputError(f"{len(text)} characters are too few to learn from; give thousands")
        self.is_held_out, cut = valid is None, len(text) * 9 // 10
        if valid is None:
            text, valid = (text[:cut], text[cut:]) if old_split else _every_tenth_piece(text)
        self.text, self.valid = text, valid

    def preset(self, name: str | None) -> tuple[str, TextPreset]:
        if (name := name or "laptop") not in PRESETS:
            raise InputError(f"--task generate has the presets laptop and small, and no {name}")
        recipe = PRESETS[name]
        if name in ("tune", "lora"):
            return name, recipe
        scarcity = math.sqrt(1e6 / len(self.text))  # less text needs more passes over it
        epochs = min(max(round(recipe.default_epochs * scarcity), 1), 40)
        few = min(recipe.batch_tokens, max(len(self.text) // 100, 256))  # and smaller batches
        return name, recipe.changed(default_epochs=epochs, batch_tokens=few)

    def new_tokenizer(self, merges: int, seed: int) -> Tokenizer:
        return RunningTextTokenizer.learn([self.text], merges)

    def examples(self, contents: Saved, plan: Plan) -> tuple[Windows, Windows]:
        tokenizer = contents.tokenizer
        context, most = vars(plan.recipe)["context"], _VALID_WORK[plan.preset in ("tune", "lora")]
        valid = ids_of(self.valid[: 20 * most], tokenizer)[: most + 1]
        data = Windows(ids_of(self.text, tokenizer), context, shifting=True)
        return data, Windows(valid, context)

    def fingerprints(self) -> dict[str, str]:
        texts = {"training data": self.text, "validation data": self.valid}
        return {n: f"{len(t):,} characters with hash {short_hash([t])}" for n, t in texts.items()}
