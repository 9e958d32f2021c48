"""Questions on patching, and on an autograd's tape."""

import numpy as np

from numformer.classroom.quiz_questions.notation import number, row
from numformer.classroom.quiz_questions.question import Part, Question
from numformer.exercises.syllabus.dealing import Dice
from numformer.exercises.syllabus.later_answers import tape_gradients


def patch_estimate(dice: Dice) -> Question:
    a, b, new_a, new_b = dice.shuffled([-3, -2, -1, 1, 2, 3, 4])[:4]
    corrupted, clean = np.array([a, b], float), np.array([new_a, new_b], float)
    gradient = np.array([2 * a * b, a * a], float)
    real = np.array([new_a**2 * b, a * a * new_b], float) - a * a * b
    return Question(
        "Patching",
        f"Two heads give a and b, and the metric is a × a × b. In the corrupted run they give "
        f"{row(corrupted)}, and in the clean run {row(clean)}.",
        [
            Part(
                "Estimate the effect of restoring each head, from the corrupted run's gradient.",
                [f"The gradient is {row(gradient)}. Multiply each by clean − corrupted."],
                row(gradient * (clean - corrupted)),
            ),
            Part(
                "Find the real effect of restoring each head alone.",
                [
                    f"The metric goes from {a * a * b} to {new_a**2 * b} and to {a * a * new_b}.",
                    "The estimate for b was exact, because the metric is linear in b.",
                ],
                row(real),
            ),
        ],
    )


def back_through_a_tape(dice: Dice) -> Question:
    x, w = np.array(dice.shuffled([-2, 1, 3, 4])[:2], float), dice.choice([-3, -2, 2, 3, 4])
    d_y = np.array(dice.shuffled([-2, 1, 3])[:2], float)
    values = [x, np.array(float(w)), x * w, x * w + x, (x * w + x) * x]
    tape = [(2, "multiply", [0, 1]), (3, "add", [2, 0]), (4, "multiply", [3, 0])]
    d_x, d_w, *_ = tape_gradients(values, tape, d_y)
    return Question(
        "A tape",
        f"A tape has three steps: p = x × w, then s = p + x, and then y = s × x. Here x is "
        f"{row(x)}, and the gradient of y is {row(d_y)}. The single number w is {number(w)}.",
        [
            Part(
                "Find the gradient of x.",
                [
                    f"s is {row(values[3])}, and d_p = d_s = d_y × x = {row(d_y * x)}.",
                    "x was used three times. Its shares are d_y × s, then d_s, and then d_p × w.",
                ],
                row(d_x),
            ),
            Part(
                "Find the gradient of w.",
                ["It was broadcast, so sum d_p × x over both elements."],
                number(float(d_w)),
            ),
        ],
    )
