"""A tiny Transformer that learns to reverse digits, a few steps at a time, while a page watches."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from numformer.browser.planting import described, plant
from numformer.core import Array
from numformer.layers import CrossEntropy
from numformer.model import Transformer, TransformerConfig
from numformer.optim import Adam
from numformer.support.errors import InputError
from numformer.support.special_tokens import END_ID, START_ID

STEPS, BATCH, DIGITS, RATE = 300, 32, 6, 0.01
_NAMES = np.array(["<pad>", "<s>", "</s>", *"0123456789"])
_FIRST_DIGIT = 3
_TESTED = 32  # lists that are drawn once, and not trained on


def advance(run: int, steps: int, mistake: str = "", place: str = "") -> dict[str, Any]:
    """Go on with this run, whose number is its seed. With no steps, begin it afresh."""
    if not steps:
        _learner.cache_clear()
    learner = _learner(run, mistake, place)
    try:
        with np.errstate(all="raise", under="ignore"):
            losses = [learner.step() for _ in range(min(steps, STEPS - learner.steps))]
            return {"losses": losses, "step": learner.steps, "steps": STEPS} | learner.looked_at()
    except Exception as error:
        if not mistake:
            raise
        _learner.cache_clear()
        raise InputError(described("Training", error)) from None


class _Learner:
    def __init__(self, seed: int) -> None:
        self.rng, self.steps = np.random.default_rng(seed), 0
        config = TransformerConfig(
            source_vocab_size=len(_NAMES),
            target_vocab_size=len(_NAMES),
            d_model=32,
            num_heads=2,
            d_ff=64,
            num_encoder_layers=1,
            num_decoder_layers=1,
            dropout=0.0,
            norm="pre",
            scale_embeddings=False,
        )
        self.model, self.loss = Transformer(config, self.rng), CrossEntropy(ignore_id=0)
        self.optimizer = Adam(self.model.parameters())
        self.tested = self.batch(_TESTED)

    def batch(self, size: int) -> tuple[Array, Array, Array]:
        digits = self.rng.integers(_FIRST_DIGIT, len(_NAMES), (size, DIGITS))
        start, end = np.full((size, 1), START_ID), np.full((size, 1), END_ID)
        backwards = digits[:, ::-1]
        return np.hstack([digits, end]), np.hstack([start, backwards]), np.hstack([backwards, end])

    def step(self) -> float:
        source, read, wanted = self.batch(BATCH)
        loss = self.loss.forward(self.model.forward(source, read), wanted)
        self.model.zero_grad()
        self.model.backward(self.loss.backward())
        self.optimizer.lr = RATE * (1 - self.steps / STEPS)
        self.optimizer.step()
        self.steps += 1
        return loss

    def looked_at(self) -> dict[str, Any]:
        """A list that is all right when the model reads the truth is so when it runs free too."""
        source, read, wanted = self.tested
        said = self.model.forward(source, read).argmax(axis=-1)
        return {
            "right": int((said == wanted).all(axis=1).sum()),
            "tested": _TESTED,
            "source": _NAMES[source[0]].tolist(),
            "wanted": _NAMES[wanted[0]].tolist(),
            "said": _NAMES[said[0]].tolist(),
            "attention": self.model.attention_weights()["cross"][0][0].tolist(),  # (H, T, S)
        }


@lru_cache(maxsize=1)
def _learner(seed: int, mistake: str, place: str) -> _Learner:
    """`place` is in the explorer's model. Here it is the same part of the only layer."""
    learner = _Learner(seed)
    if mistake:
        plant(mistake, re.sub(r"layers\.\d+", "layers.0", place), learner.model, learner.loss)
    return learner
