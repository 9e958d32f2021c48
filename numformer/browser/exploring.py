"""The explorer, live: the packaged translator on the reader's sentence, and experiments on it."""

import inspect
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import numpy as np

from numformer.browser.planting import described, places_for, plant
from numformer.core import Layer
from numformer.exercises.catalogue import CATALOGUE, Entry
from numformer.explorer.example import Example, example_for
from numformer.explorer.passes import LOSS, Pass, loss_for, run, working_copy
from numformer.explorer.walk import Walk, walk_of, word_in
from numformer.layers import Dropout
from numformer.model import Transformer
from numformer.optim import SGD, clip_gradients
from numformer.support.errors import InputError
from numformer.tasks.loading import load
from numformer.tasks.translation.translator import Translator

STEP_LENGTH, MOST_STEPS = 0.05, 30  # a step moves all the weights together at most this far
A_WORD_TO_CHANGE = -1  # in place of a word's number


def warm_up() -> None:
    walk("A", "Ein")


def walk(
    source: str, target: str = "", word: int | None = None, mistake: str = "", place: str = ""
) -> Walk:
    example = _example(source, target)
    if mistake and mistake not in [each["name"] for each in mistakes()]:
        raise InputError(f"the catalogue has no mistake {mistake!r} that fits this model")
    if word == A_WORD_TO_CHANGE:
        # In the reader's German, the least likely. In the model's own, the second is mostly a noun.
        word = _least_likely(example) if target else min(1, len(example.words) - 1)
    if mistake:
        walked = _with_mistake(example, word, mistake, place)
    else:
        walked = walk_of(run(working_copy(_translator().model), loss_for(example), example, word))
    return replace(walked, told=walked.told | {"word": word})


@cache
def mistakes() -> list[dict[str, Any]]:
    """Those of the catalogue that have a place in the model. Its dropout is off."""
    fitting = (
        {
            "name": entry.name,
            "layer": entry.component.__name__,
            "description": entry.description,
            "places": [*places_for(entry, _translator().model, loss_for(_example("a", "a")))],
        }
        for entry in CATALOGUE.values()
        if entry.component is not Dropout
    )
    return [each for each in fitting if each["places"]]


def report_on(mistake: str) -> str:
    """What the gradient checker makes of that layer alone, on inputs that expose it."""
    return str(CATALOGUE[mistake].check())


def steps(
    source: str, target: str, word: int, count: int, mistake: str = "", place: str = ""
) -> list[dict[str, Any]]:
    """The word before any step, and after each of `count` steps on its loss alone."""
    if not 0 <= count <= MOST_STEPS:
        raise InputError(f"the explorer takes up to {MOST_STEPS} steps")
    history, learning = _lesson(source, target, word, mistake, place)
    try:
        with np.errstate(all="ignore"):
            history += islice(learning, max(0, count + 1 - len(history)))
    except Exception as error:
        _lesson.cache_clear()
        if not mistake:
            raise
        raise InputError(described("The step", error)) from None
    return history[: count + 1]


@cache
def _translator() -> Translator:
    translator: Translator = load()
    translator.model.eval()  # the walk is with dropout off
    return translator


@lru_cache(maxsize=16)
def _example(source: str, target: str) -> Example:
    return example_for(_translator(), source, target)


def _least_likely(example: Example) -> int:
    done = run(working_copy(_translator().model), loss_for(example), example)
    return min(range(len(example.words)), key=done.chance_of)


@lru_cache(maxsize=1)
def _lesson(
    source: str, target: str, word: int, mistake: str, place: str
) -> tuple[list[Any], Iterator[Any]]:
    example = _example(source, target)
    example.only(word)  # which refuses a word that is not there
    model, loss = _translator().model.astype(np.float32), loss_for(example)
    if mistake:
        plant(mistake, place, model, loss)
    return [], _learning(model, loss, example, word)


def _learning(
    model: Transformer, loss: Layer, example: Example, word: int
) -> Iterator[dict[str, Any]]:
    """Plain gradient descent."""
    optimizer = SGD(model.parameters(), lr=STEP_LENGTH)
    learner = Translator(model, _translator().tokenizer)
    while True:
        model.zero_grad()
        done = run(model, loss, example, word)
        translation = example_for(learner, example.source).target
        yield word_in(done, word) | {"translation": translation}
        clip_gradients(model.parameters(), 1.0)
        optimizer.step()


def _with_mistake(example: Example, word: int | None, mistake: str, place: str) -> Walk:
    """In float64: in float32, rounding alone may tip a ReLU, and look like a mistake."""
    right = run(_translator().model.astype(np.float64), loss_for(example), example, word)
    model, loss = _translator().model.astype(np.float64), loss_for(example)
    about: dict[str, Any] = {"planted": plant(mistake, place, model, loss), "raised": ""}
    try:
        with np.errstate(all="ignore"):
            wrong = run(model, loss, example, word)
    except Exception as error:  # a loud mistake: there is no wrong gradient to show
        wrong, about["raised"] = right, described("The pass", error)
    walked = walk_of(wrong, right)
    about |= {"code": _code_of(CATALOGUE[mistake]), "sameLoss": _same_loss(wrong, right)}
    return replace(walked, told=walked.told | {"mistake": about})


def _same_loss(wrong: Pass, right: Pass) -> bool:
    return bool(np.isclose(wrong.calls[LOSS].output, right.calls[LOSS].output, 1e-9, 1e-12))


def _code_of(entry: Entry) -> dict[str, str]:
    classes: dict[str, type[Layer]] = {"wrong": entry.layer_class, "right": entry.component}
    return {
        side: "\n".join(textwrap.dedent(inspect.getsource(f)) for f in (cls.forward, cls.backward))
        for side, cls in classes.items()
    }
