"""Layers to derive, which are made up for each student and so have no published answer."""

import re
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.random import Generator

from numformer.core import Array
from numformer.exercises.syllabus.answers import numeric_gradient
from numformer.exercises.syllabus.composing import Composition, compose
from numformer.exercises.syllabus.dealing import Dice, drawn_for
from numformer.exercises.syllabus.exercise import Exercise, Probe
from numformer.exercises.syllabus.findings import Finding, Kind, Seen, difference
from numformer.exercises.syllabus.form import exercise, layer_case
from numformer.gradcheck.measure.arrays import best_factor

GRADES = ("derive_1", "derive_2", "derive_3")
_NAME = re.compile(r"derive_([123])(_[1-9]\d{0,8})?")  # with a number, it is for practice
_CHAPTERS = {1: 2, 2: 3, 3: 6}  # after which a reader can do each grade
_TASK = """
Write backward for a layer that you will find in no book. Leave forward as it is.

{generated}

n is a row, and j a column. Add (+=) to the .grad of each Parameter, and return d_x.
Derive the gradients, in plain NumPy: finite differences or an autograd earn nothing.
"""
_HINTS = (
    "Do not differentiate the whole formula at once. Go through forward from its last line to its "
    "first, and for each line find the gradient of what it reads from the gradient of what it "
    "makes. An array that two lines read gets the sum of two gradients.",
    "Every gradient has the shape of its array. Whatever was broadcast going forward is summed "
    "over that axis going back, and a mean over K things hands each of them 1 / K of its gradient.",
    "For v = f(c*u), element by element, d_u = d_v*c*f'(c*u). The slope of tanh is 1-tanh**2, of "
    "arctan(t) is 1/(1+t**2), of the sigmoid s = 1/(1+exp(-t)) is s*(1-s), and of log(1+exp(t)) is "
    "that sigmoid. For v = u*w, d_u = d_v*w.",
)
_MORE = {
    1: "",
    2: " For C = A@B, d_A = d_C@B.T and d_B = A.T@d_C.",
    3: " For C = A@B, d_A = d_C@B.T and d_B = A.T@d_C. For v = u/m, d_m = -d_v*u/m**2, summed.",
}


def is_derivation(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


@lru_cache(maxsize=1024)
def derivation(name: str, seed: str = "", student: str = "") -> Exercise:
    """One of GRADES is dealt by seed and id. `derive_2_417` is the same for everybody."""
    grade = int(name[7])
    dice = Dice(f"{name} {drawn_for(name, seed, student) if name in GRADES else ''}")
    while not _is_fair(layer := compose(grade, dice)):
        pass
    cls, has_matrix = _built(layer), "weight" in layer.parameters
    cases = [
        layer_case(cls, f"{rows} rows", partial(_example, rows, sizes[: 1 + has_matrix]))
        for rows, *sizes in [(3, 4, 5), (6, 5, 4)]
    ]
    formulas = "\n".join(f"    {step.formula}" for step in layer.steps)
    generated = f"{formulas}\n\n    x, d_x   (N, d_in)\n    y, d_y   (N, {layer.width})"
    made = exercise(
        name,
        chapter=_CHAPTERS[grade],
        task=_TASK.format(generated=generated),
        hints=[*_HINTS[:2], _HINTS[2] + _MORE[grade]],
        solution=[cls],
        cases=cases,
        forward_is_given=True,
    )
    judged = [
        replace(p, judge=partial(_with_one_slip, layer, p)) if p.second_judge else p
        for p in made.probes
    ]
    starter, solution = layer.source(worked=False), layer.source(worked=True)
    return replace(
        made, probes=judged, starter_code=starter, solution_code=solution, generated=generated
    )


def _example(rows: int, sizes: list[int], cls: Any, rng: Generator) -> tuple[Any, Array]:
    return cls(*sizes), rng.uniform(-2, 2, (rows, sizes[0]))


def _with_one_slip(layer: Composition, probe: Probe, seen: Seen, ours: Seen) -> Finding | None:
    """A slip at one step spoils all that comes after it, and should cost the same at any step.

    The gradients are linear in what any one step hands back. So see whether some multiple of
    that, in the place of the right one, gives just what the student has.
    """
    finding = probe.judge(seen, ours)
    labels = [label for label, value in ours.items() if isinstance(value, np.ndarray)]
    if not finding or any(np.shape(seen.get(label, ())) != ours[label].shape for label in labels):
        return finding
    got, wanted = (np.concatenate([np.ravel(s[label]) for label in labels]) for s in (seen, ours))
    slips = []
    for step in layer.steps if all(np.any(seen[label]) for label in labels) else ():
        for name in step.gradients:
            lacking = probe.observe(_built(layer, (step.name, name)))
            rest = np.concatenate([np.ravel(lacking[label]) for label in labels])
            factor = best_factor(got - rest, wanted - rest)
            if (
                np.allclose(got, rest + factor * (wanted - rest), atol=1e-6)
                and abs(factor - 1) > 1e-4
            ):
                how = (
                    f"is {factor:.3g} times what it should be" if abs(factor) > 1e-6 else "is lost"
                )
                slips.append(f"what `{step.name} = {step.code}` hands back to {name} {how}")
    if not slips and finding.kind is Kind.WRONG:  # gentle curves are too alike for rough credit
        right = [not difference(label, seen[label], ours[label]) for label in labels]
        return replace(finding, share=min(finding.share, sum(right) / len(right)))
    if not slips:
        return finding
    text = "One slip would explain your gradients: " + "; or ".join(slips[::-1]) + "."
    return Finding(text, Kind.ONE_STEP, 1.0)


def _built(layer: Composition, without: tuple[str, str] = ("", "")) -> Any:
    names: dict[str, Any] = {"__name__": __name__}
    exec(layer.source(worked=True, without=without), names)
    return names["Derived"]


def _is_fair(composition: Composition) -> bool:
    """On a fixed sample: nothing is flat or huge, and finite differences confirm every gradient."""

    def sample(shape: tuple[int, ...], phase: float) -> Array:
        return np.sin(phase + 7.0 * np.arange(np.prod(shape)) ** 2).reshape(shape)

    layer = _built(composition)(*[4, 5][: 1 + ("weight" in composition.parameters)]).astype(float)
    parameters = layer.parameters()
    for phase, parameter in enumerate(parameters, start=1):
        parameter.value[...] = sample(parameter.value.shape, phase)
    x = 2 * sample((6, 4), 0.5)
    d_y = sample(layer.forward(x).shape, 4.5)
    if not all(np.ptp(array) > 0.4 and np.abs(array).max() < 8 for array in layer._remembered):
        return False
    gradients = [layer.backward(d_y), *(parameter.grad for parameter in parameters)]
    if not all(0.3 < np.abs(gradient).max() < 15 for gradient in gradients):
        return False

    def loss_at(array: Array, value: Array) -> float:
        before, array[...] = array.copy(), value
        loss, array[...] = np.sum(d_y * layer.forward(x)), before
        return float(loss)

    arrays = [x, *(parameter.value for parameter in parameters)]
    measured = [numeric_gradient(partial(loss_at, array), array.copy()) for array in arrays]
    assert all(map(partial(np.allclose, atol=1e-6), gradients, measured)), composition
    return True
