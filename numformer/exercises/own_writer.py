"""A published language model's weights, running in a student's own layers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from numformer.core import Array, Layer, named_layers, named_weights
from numformer.decoding.sampling import Sampler
from numformer.exercises.marking.results import Result
from numformer.exercises.own_code import OwnCode
from numformer.exercises.syllabus import NAMES, answers, exercise_named
from numformer.exercises.syllabus.hunts import POOLS
from numformer.layers import SlidingWindowAttention
from numformer.model import GPTBlock, LanguageModel, LanguageModelConfig
from numformer.support.errors import InputError
from numformer.tasks.generation.generator import TextGenerator

_GPT = LanguageModelConfig(vocab_size=1)
_CHOICES = ("positions", "norm", "norm_eps", "activation", "attention_bias", "num_groups")
_LATER_CHOICES = ("head_width", "window", "layer_types", "num_experts")
_LARGEST_DIFFERENCE = 1e-3  # float32's rounding leaves about 1e-6


def exercises_in(model: LanguageModel) -> list[str]:
    """Those that have a part in this model when it writes."""
    kinds = {type(layer) for _, layer in named_layers(model)} - {SlidingWindowAttention}
    classes: set[type] = {cls for kind in kinds for cls in kind.__mro__}
    if _is_gpt(model.config):
        classes.add(answers.GPTBlock)
    inside = [n for n in NAMES if n not in POOLS and classes & set(exercise_named(n).ours)]
    return [name for name in NAMES if name in (*inside, "masks", "sampling")]


class OwnWriter(OwnCode, TextGenerator):
    def __init__(self, results: Sequence[Result], folder: Path, published: TextGenerator) -> None:
        OwnCode.__init__(self, results, folder)
        self.published, config = published.model, published.model.config
        if _is_gpt(config) and "gpt_block" in self.modules:
            self.theirs[GPTBlock] = self._block
        with self._running():
            TextGenerator.__init__(self, LanguageModel(config, rng=0).eval(), published.tokenizer)
        given = dict(named_weights(self.published))
        for name, parameter in self.model.named_parameters():
            parameter.value = given[name.replace(".block.", ".")].value

    def ownership(self) -> str:
        names = exercises_in(self.published)
        summary = f"{len(self.modules)} of these {len(names)} parts are yours."
        if len(self.modules) < len(names):
            summary += " Each of the others takes its place as soon as it passes its check."
        return f"{self._whose(names)}\n\n{summary}"

    def difference(self) -> float:
        """Between the two models' logits, as a share of the largest. Too much is refused."""
        config = self.model.config
        ids = np.random.default_rng(0).integers(0, config.vocab_size, (1, 8))[
            :, : config.max_length
        ]
        wanted = self.published.forward(ids)
        with self._running():
            share = float(np.abs(self.model.forward(ids) - wanted).max() / np.abs(wanted).max())
        if not share < _LARGEST_DIFFERENCE:
            raise InputError(
                f"each part passed its own check, but together their logits are off by {share:.0e} "
                "of the largest. Here the arrays are larger, and in float32. Move files out of the "
                "folder, one at a time, to find which it is."
            )
        return share

    def _continuations(
        self, prompts: list[list[int]], sampler: Sampler, rng: Generator, cached: bool
    ) -> Iterator[list[int]]:
        """Of one prompt, and with no cache, of which the exercises know nothing."""
        (seen,) = map(list, prompts)
        while True:
            with self._running():
                logits = self.model.forward(np.array([seen[-self.model.config.max_length :]]))
                seen.append(sampler.draw(logits[0, -1], rng, seen))
            yield seen[-1:]

    def _block(self, config: LanguageModelConfig, number: int, *, rng: Generator) -> Layer:
        block = self.modules["gpt_block"].GPTBlock(
            config.d_model, config.num_heads, config.d_ff, rng=rng
        )
        return _OwnMask(block)


class _OwnMask(Layer):
    """The model hands its blocks a look-ahead mask. The exercise's block makes its own."""

    def __init__(self, block: Layer) -> None:
        self.block = block

    def forward(self, x: Array, *, hide: Array) -> Any:
        return self.block.forward(x)


def _is_gpt(config: LanguageModelConfig) -> bool:
    return all(getattr(config, name) == getattr(_GPT, name) for name in _CHOICES + _LATER_CHOICES)
