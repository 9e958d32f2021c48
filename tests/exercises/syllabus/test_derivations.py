"""Layers to derive: each is a student's own, is fair, and cannot be passed without deriving."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pytest

import numformer as nf
from numformer.exercises import starters
from numformer.exercises.marking import feedback
from numformer.exercises.syllabus.derivations import GRADES, derivation
from tests.exercises.attempts import GAP

every_grade = pytest.mark.parametrize("name", GRADES)
MEASURING = """x, grads = x.copy(), []
        for array in [x, *(p.value for p in self.parameters())]:
            grads.append(np.zeros(array.shape))
            for i in np.ndindex(array.shape):
                old = array[i]
                for sign in (1, -1):
                    array[i] = old + sign * 1e-5
                    grads[-1][i] += sign * np.sum(d_y * {}) / 2e-5
                array[i] = old
        for p, grad in zip(self.parameters(), grads[1:]):
            p.grad += grad
        return grads[0]"""
NODE = """
class Node:
    def __init__(self, value):
        self.value = value

    def __mul__(self, other):
        return Node(self.value * other)
"""


def test_the_layers_that_are_dealt_never_change():
    codes = [derivation(name, "spring", str(s)).solution_code for name in GRADES for s in range(20)]
    statements = re.sub(r" *#.*", "", "".join(codes))
    assert hashlib.sha256(statements.encode()).hexdigest()[:12] == "149dfc922534"


@every_grade
def test_layers_differ_and_are_right_and_equally_long(name):
    exercises = [derivation(name, "spring", str(student)) for student in range(20)]
    assert len({exercise.starter_code for exercise in exercises}) == 20
    assert len({exercise.starter_code.count("# (") for exercise in exercises}) == 1
    for exercise in exercises[:6]:
        layer, inputs, _ = exercise.probes[0].example(exercise.ours[0], np.random.default_rng(1))
        nf.assert_gradients(layer, *inputs)


@every_grade
def test_the_formula_says_what_the_code_does(name):
    """Each line of the task, with its indices, is run element by element."""
    for student in range(8):
        exercise = derivation(name, "spring", str(student))
        layer = exercise.ours[0](*[4, 4][: 1 + (name != "derive_1")], rng=0).astype(float)
        arrays = {key: p.value for key, p in layer.named_parameters()}
        arrays["x"] = np.random.default_rng(0).normal(size=(4, 4))
        for made, at, formula in re.findall(r"(?m)^    (\w)\[(.*?)\] = (.*)", exercise.task):
            formula = re.sub(
                r"the (\w+) over (\w) of (.*)", r"\1([\3 for \2 in range(4)])", formula
            )
            indices, arrays[made] = at.split(", "), np.zeros([4] * len(at.split(", ")))
            for index in np.ndindex(arrays[made].shape):
                names = vars(np) | arrays | dict(zip(indices, index, strict=True))
                arrays[made][index] = eval(formula.replace("^", "**"), names)
        np.testing.assert_allclose(arrays["y"], layer.forward(arrays["x"]))


@every_grade
def test_only_ones_own_derivation_earns_marks(name, grade):
    mine, friends = (derivation(name, "", student) for student in ("s1", "s2"))
    their_backward = friends.solution_code.partition("    def backward")[2]

    def share(source):
        return grade(name, source, student="s1").share()

    assert share(mine.solution_code) == 1
    assert share(friends.solution_code) == 0
    assert (
        share(mine.starter_code.partition("def backward")[0] + "def backward" + their_backward) == 0
    )
    assert share(mine.starter_code.replace(GAP, "return x * 0")) == 0
    assert 0.5 < share(mine.solution_code.replace("return d_x", "return 2 * d_x")) < 1
    assert share(mine.solution_code.replace("return y", "return y + 1")) == 0
    measuring = grade(
        name, mine.starter_code.replace(GAP, MEASURING.format("self.forward(x)")), student="s1"
    )
    assert measuring.share() == 0 and "Derive them" in feedback.details(measuring)
    automatic = mine.solution_code.replace("return d_x", "return (Node(d_x) * 1).value") + NODE
    result = grade(name, automatic, student="s1")
    assert result.share() == 0 and "with an autograd" in feedback.details(result)


@pytest.mark.parametrize("student", ["s1", "s2", "s3"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(r" / \w\.shape\[\d\]", "", "times what it should be"), (r"= d_\w \+ ", "= ", "is lost")],
    ids=["the mean's share", "a road"],
)
def test_one_slip_is_named_and_costs_alike_in_every_layer(student, old, new, message, grade):
    source = re.sub(old, new, derivation("derive_3", "", student).solution_code, count=1)
    result = grade("derive_3", source, student=student, diagnose=True)
    assert 0.69 < result.share() <= 0.8
    assert message in " ".join(feedback.details(result).split())


def test_a_learner_can_ask_for_a_fresh_layer_and_see_it_worked(command):
    command("exercises", "init", ".")
    names = [re.search(r"check (\w+)", command("exercises", "derive", 2)[1])[1] for _ in range(2)]
    assert names[0] != names[1] and "not started" in command("exercises", "check", names[0])[1]
    worked = command("exercises", "solution", names[0])[1]
    assert "was used twice" in worked and "the rule for a matrix product" in worked
    Path(f"{names[0]}.py").write_text(worked)
    assert command("exercises", "check", names[0])[0] == 0
    command("exercises", "init", ".")
    assert "1 of 55 passed" in command("exercises", "check")[1]


def test_a_dealt_layer_keeps_its_solution(command):
    command("exercises", "init", ".", "--student", "s1")
    assert "is not shown" in command("exercises", "solution", "derive_1")[1]
    assert "d_x =" not in starters.starter(derivation("derive_1", "", "s1"))
