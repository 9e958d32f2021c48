"""The explorer, live: the packaged translator on the reader's sentence, and experiments on it."""

import inspect
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import numpy as np

from numformer.core import Layer, named_layers
from numformer.exercises.catalogue import CATALOGUE, Entry
from numformer.explorer.example import Example, example_for
from numformer.explorer.passes import LOSS, Pass, loss_for, run, working_copy
from numformer.explorer.walk import Walk, walk_of, word_in
from numformer.layers import Dropout
from numformer.optim import SGD, clip_gradients
from numformer.support.errors import InputError
from numformer.support.tracebacks import describe_in_layer
from numformer.swap import swap_layers
from numformer.tasks.loading import load
from numformer.tasks.translation.translator import Translator

STEP_LENGTH, MOST_STEPS = 0.05, 30  # a step moves all the weights together at most this far
EVERYWHERE = "everywhere"


def warm_up() -> None:
    walk("A", "Ein")


def walk(
    source: str, target: str = "", word: int | None = None, mistake: str = "", place: str = ""
) -> Walk:
    example = _example(source, target)
    if not mistake:
        return walk_of(run(working_copy(_translator().model), loss_for(example), example, word))
    if mistake not in (places := {each["name"]: each["places"] for each in mistakes()}):
        raise InputError(f"the catalogue has no mistake {mistake!r} that fits this model")
    if place not in (EVERYWHERE, *places[mistake]):
        raise InputError(f"the mistake {mistake} does not fit at {place!r}")
    return _with_mistake(example, word, CATALOGUE[mistake], place)


@cache
def mistakes() -> list[dict[str, Any]]:
    """Those of the catalogue that have a place in the model. Its dropout is off."""
    layers = [*named_layers(_translator().model), (LOSS, loss_for(_example("a", "a")))]
    fitting = (
        {
            "name": entry.name,
            "layer": entry.component.__name__,
            "description": entry.description,
            "places": [path for path, layer in layers if _fits(entry, path, layer)],
        }
        for entry in CATALOGUE.values()
        if entry.component is not Dropout
    )
    return [each for each in fitting if each["places"]]


def report_on(mistake: str) -> str:
    """What the gradient checker makes of that layer alone, on inputs that expose it."""
    return str(CATALOGUE[mistake].check())


def steps(source: str, target: str, word: int, count: int) -> list[dict[str, Any]]:
    """The word before any step, and after each of `count` steps on its loss alone."""
    if not 0 <= count <= MOST_STEPS:
        raise InputError(f"the explorer takes up to {MOST_STEPS} steps")
    history, learning = _lesson(source, target, word)
    history += islice(learning, max(0, count + 1 - len(history)))
    return history[: count + 1]


@cache
def _translator() -> Translator:
    translator: Translator = load()
    translator.model.eval()  # the walk is with dropout off
    return translator


@lru_cache(maxsize=16)
def _example(source: str, target: str) -> Example:
    return example_for(_translator(), source, target)


@lru_cache(maxsize=1)
def _lesson(source: str, target: str, word: int) -> tuple[list[Any], Iterator[Any]]:
    example = _example(source, target)
    example.only(word)  # which refuses a word that is not there
    return [], _learning(example, word)


def _learning(example: Example, word: int) -> Iterator[dict[str, Any]]:
    """Plain gradient descent, on a copy of the weights."""
    model = _translator().model.astype(np.float32)
    optimizer = SGD(model.parameters(), lr=STEP_LENGTH)
    learner = Translator(model, _translator().tokenizer)
    while True:
        model.zero_grad()
        done = run(model, loss_for(example), example, word)
        translation = example_for(learner, example.source).target
        yield word_in(done, word) | {"translation": translation}
        clip_gradients(model.parameters(), 1.0)
        optimizer.step()


def _fits(entry: Entry, path: str, layer: Layer) -> bool:
    """The catalogue's residual blocks were written for one input, and would fail on the memory."""
    return type(layer) is entry.component and not path.endswith("cross_attention")


def _with_mistake(example: Example, word: int | None, entry: Entry, place: str) -> Walk:
    """In float64: in float32, rounding alone may tip a ReLU, and look like a mistake."""
    right = run(_translator().model.astype(np.float64), loss_for(example), example, word)
    model, loss = _translator().model.astype(np.float64), loss_for(example)
    planted = [
        (path, layer)
        for path, layer in [*named_layers(model), (LOSS, loss)]
        if _fits(entry, path, layer) and place in (path, EVERYWHERE)
    ]
    for _, layer in planted:
        swap_layers(layer, entry.component, entry.layer_class)
    about: dict[str, Any] = {"planted": [path for path, _ in planted], "raised": ""}
    try:
        with np.errstate(all="ignore"):
            wrong = run(model, loss, example, word)
    except Exception as error:  # a loud mistake: there is no wrong gradient to show
        wrong, about["raised"] = right, _described(error)
    walked = walk_of(wrong, right)
    about |= {"code": _code_of(entry), "sameLoss": _same_loss(wrong, right)}
    return replace(walked, told=walked.told | {"mistake": about})


def _same_loss(wrong: Pass, right: Pass) -> bool:
    return bool(np.isclose(wrong.calls[LOSS].output, right.calls[LOSS].output, 1e-9, 1e-12))


def _described(error: Exception) -> str:
    head, *place = describe_in_layer("The pass", error).split("\n")
    return "\n".join([head, *(line.rpartition("site-packages/")[2] for line in place)])


def _code_of(entry: Entry) -> dict[str, str]:
    classes: dict[str, type[Layer]] = {"wrong": entry.layer_class, "right": entry.component}
    return {
        side: "\n".join(textwrap.dedent(inspect.getsource(f)) for f in (cls.forward, cls.backward))
        for side, cls in classes.items()
    }
