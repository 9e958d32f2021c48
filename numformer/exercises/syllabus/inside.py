"""Chapters 24 and 25: every patch from one gradient, and the three parts of an autograd."""

from typing import Any

import numpy as np

from numformer.core import Array
from numformer.exercises.syllabus.form import exercise, function_case
from numformer.exercises.syllabus.later_answers import (
    graph_gradients,
    head_estimates,
    logit_difference,
    tape_gradients,
    unbroadcast,
)


def _normal(*shape: int) -> Array:
    return np.random.default_rng(shape).normal(size=shape)


attribution = exercise(
    "attribution",
    chapter=24,
    task="""
    Write the two ends of attribution patching. The model's backward pass comes between them.

    logit_difference is given logits (B, T, V), and two ids for each text, `right` and `wrong`, both
    (B,). The metric is the mean, over the texts, of the right logit minus the wrong one, at the
    last position. Return (metric, d_logits).

    head_estimates is given three arrays of shape (B, H, T, d): the heads' outputs in the clean run,
    those in the corrupted run, and the metric's gradient for the second. Return (H, T): about how
    much the metric rises if one head gets its clean output at one position, in all texts at once.
    """,
    hints=(
        "The metric is a weighted sum of logits, so its gradient is those weights. And a small "
        "change of anything changes the metric by the gradient times that change.",
        "d_logits is (B, T, V), and is 0 but for two numbers in each text. A place has B * d "
        "numbers, and their effects add up.",
        "d_logits[np.arange(B), -1, right] = 1 / B, and the wrong ids get -1 / B. The estimates "
        "are (d_corrupted * (clean - corrupted)).sum(axis=(0, 3)).",
    ),
    solution=[logit_difference, head_estimates],
    cases=[
        function_case(
            logit_difference,
            "one text",
            (_normal(1, 3, 5), np.array([4]), np.array([1])),
            "result[0] is the metric, and result[1] is d_logits. Only the last position counts, "
            "and there is no softmax.",
        ),
        function_case(
            logit_difference,
            "three texts",
            (_normal(3, 4, 5), np.array([4, 0, 2]), np.array([1, 4, 3])),
            "Each text has its own two ids: index with np.arange(B). The mean's 1 / B is in the "
            "gradient too.",
        ),
        function_case(
            head_estimates,
            "one text",
            tuple(_normal(3, 1, 2, 4, 5)),
            "The change goes from corrupted to clean. Sum over a head's width, and keep the sign.",
        ),
        function_case(
            head_estimates,
            "three texts",
            tuple(_normal(3, 3, 2, 4, 5)),
            "Sum over the texts. The gradient has the mean's 1 / B in it already.",
        ),
    ],
)

undone = exercise(
    "unbroadcast",
    chapter=25,
    task="""
    An array of shape `shape` was broadcast to the shape of `gradient`. Return that array's own
    gradient, which has the shape `shape`.
    """,
    hints=(
        "Broadcasting uses one element in many places, so its gradient is the sum over those.",
        "Line the two shapes up at their ends. The gradient's extra axes are in front. After "
        "those, an axis was stretched if `shape` has a 1 there.",
        "Sum over the first gradient.ndim - len(shape) axes. Then sum, with keepdims=True, over "
        "each axis at which `shape` has a 1.",
    ),
    solution=[unbroadcast],
    cases=[
        function_case(
            unbroadcast, f"{large} to {small}", (_normal(*large), small), advice, edge=edge
        )
        for large, small, advice, edge in [
            ((2, 3), (3,), "Sum over the new axis in front.", False),
            ((3, 3, 3), (3,), "There may be several new axes.", False),
            ((2, 3), (2, 1), "Sum over an axis of length 1, and keep it.", False),
            ((2, 3, 4, 5), (1, 4, 1), "Count `shape`'s axes after the new ones are gone.", False),
            ((2, 3), (2, 3), "If nothing was broadcast, there is nothing to sum.", True),
            ((2, 3), (), "A single number has the shape ().", True),
        ]
    ],
)


def _residuals(depth: int) -> tuple[list[list[tuple[int, float]]], int]:
    """Each x is the one before, plus a branch from that one. The values are then shuffled."""
    roads: list[list[tuple[int, float]]] = [[]]
    for block in range(depth):
        roads += [[(2 * block, 0.1 * (-1) ** block)], [(2 * block, 1.0), (2 * block + 1, 0.5)]]
    order = np.random.default_rng(depth).permutation(len(roads)).tolist()
    shuffled = [[(order.index(old), slope) for old, slope in roads[value]] for value in order]
    return shuffled, order.index(len(roads) - 1)


graph_order = exercise(
    "graph_order",
    chapter=25,
    task="""
    Go back through a graph of single numbers, with no tape to give you an order.

    The values are numbered from 0, in no useful order. roads[i] lists what value i was made from,
    as pairs (j, slope): a small change of value j changes value i by `slope` times as much. No
    value depends on itself. `output` is the number of one value.

    Return an array with the output's gradient for every value. It is 1 for the output itself, and
    0 for a value that does not lead to it. Follow each road only once: the last case has a million
    million ways from its input to its output. If the check runs out of time, that is why.
    """,
    hints=(
        "A value may hand its gradient on only when all of its shares have arrived.",
        "First walk from the output, and count how many roads lead to each value. Visit each value "
        "only once. Roads from values that you do not reach must not count.",
        "Keep a list of values that are ready, at first only the output. Take one, and for each "
        "road do gradients[j] += slope * gradients[i], and count j down. At 0, j is ready.",
    ),
    solution=[graph_gradients],
    cases=[
        function_case(
            graph_gradients,
            "a chain of three values",
            ([[], [(0, 5.0)], [(1, 3.0)]], 2),
            "Begin with 1 at the output. Slopes multiply along the way.",
        ),
        function_case(
            graph_gradients,
            "a value that one step uses twice",
            ([[], [(0, 2.0)], [(1, 3.0), (1, 4.0)]], 2),
            "The two shares add up.",
        ),
        function_case(
            graph_gradients,
            "three residual blocks",
            _residuals(3),
            "Hand a value's gradient on once, after its last share has arrived.",
        ),
        function_case(
            graph_gradients,
            "a use that does not lead to the output",
            ([[], [(0, 2.0)], [(1, 3.0)], [(1, 7.0), (2, 1.0)]], 2),
            "Do not wait for a share that will never come.",
        ),
        function_case(graph_gradients, "40 residual blocks", _residuals(40)),
    ],
)

_OPERATIONS: dict[str, Any] = {
    "add": np.add,
    "multiply": np.multiply,
    "matmul": np.matmul,
    "tanh": np.tanh,
}


def _taped(shapes: Any, steps: str) -> tuple[Any, ...]:
    """`steps` is such as "add 0 1, tanh 2". Each result is the next value."""
    rng, tape = np.random.default_rng(25), []
    values = [rng.normal(size=shape) for shape in shapes]
    for operation, *inputs in map(str.split, steps.split(",")):
        tape.append((len(values), operation, [*map(int, inputs)]))
        values.append(_OPERATIONS[operation](*(values[int(number)] for number in inputs)))
    return values, tape, rng.normal(size=values[-1].shape)


tape = exercise(
    "tape",
    chapter=25,
    task="""
    Go back through a tape of steps on arrays.

        values     every array of the forward pass: its inputs, and each step's result
        tape       the steps, in the order in which they ran
        d_output   the gradient of the last step's result

    A step is (result, operation, inputs), where the numbers are places in `values`. So
    (2, "add", [0, 1]) says that values[2] = values[0] + values[1]. The operations are "add",
    "multiply", "matmul" and "tanh". The first three may broadcast, so copy your unbroadcast into
    this file. A matmul's inputs have two axes or more.

    Return a list with the gradient of each value, in that value's shape. For a value that does not
    lead to the output, it is all zeros, and not None.
    """,
    hints=(
        "Read the tape from its end. Each step turns its result's gradient into a share for each "
        "of its inputs, and a value's shares add up.",
        "Begin with np.zeros for every value. A share may be larger than its input, so unbroadcast "
        "it before you add it.",
        "With d for the result's gradient: a + b gives d and d, a * b gives d * b and d * a, and "
        "tanh gives d * (1 - result**2). a @ b gives d @ b.T and a.T @ d, where .T stands for "
        ".swapaxes(-1, -2).",
    ),
    solution=[tape_gradients],
    cases=[
        function_case(tape_gradients, about, _taped(shapes, steps), advice)
        for about, shapes, steps, advice in [
            (
                "a * b",
                [(3,), (3,)],
                "multiply 0 1",
                "Return a gradient for every value. The last one's is d_output. In a * b, each "
                "input gets that times the other input.",
            ),
            (
                "tanh(a * b)",
                [(3,), (3,)],
                "multiply 0 1, tanh 2",
                "Go from the last step. The slope of tanh is 1 - result**2.",
            ),
            (
                "x * x + x, with a step that leads nowhere",
                [(3,)],
                "multiply 0 0, tanh 1, add 1 0",
                "Add every share. A value that leads nowhere keeps its zeros.",
            ),
            (
                "(a + b) + a",
                [(3,), (3,)],
                "add 0 1, add 2 0",
                "Two gradients must not be the very same array, if you then use += on one.",
            ),
            ("a @ b", [(2, 3), (3, 4)], "matmul 0 1", "Check the order, and the transposes."),
            (
                "x + tanh(x @ weight + bias) * gate, on a batch",
                [(2, 3, 4), (4, 4), (4,), (3, 1)],
                "matmul 0 1, add 4 2, tanh 5, multiply 6 3, add 0 7",
                "Unbroadcast every share, those of matmul too. Swap only the last two axes.",
            ),
        ]
    ],
)

EXERCISES = (attribution, undone, graph_order, tape)
