"""Questions on experts, and on the delta rule."""

import numpy as np

from numformer.classroom.quiz_questions.notation import number, row
from numformer.classroom.quiz_questions.question import Part, Question
from numformer.exercises.syllabus.dealing import Dice
from numformer.layers import DeltaRule, Linear, MixtureOfExperts


def routed_token(dice: Dice) -> Question:
    exps = np.array(dice.shuffled([*dice.choice([(6, 4), (7, 3), (8, 2), (9, 6)]), 1]), float)
    outputs, d_y = np.array(dice.shuffled([-4, -2, 1, 3, 5])[:3], float), dice.choice([-10, 10, 5])
    layer = MixtureOfExperts(1, 1, 3, 2, balance=0, expert=Linear).astype(float)
    layer.router.weight.value[0] = np.log(exps)  # x is 1, so each weight is its layer's output
    for expert, output in zip(layer.experts, outputs, strict=True):
        expert.parameters()[0].value[...] = output
    y = layer.forward(np.ones(1))[0]
    layer.backward(np.array([d_y], float))
    d_outputs = np.array([expert.parameters()[0].grad[0, 0] for expert in layer.experts])
    return Question(
        "A token and its experts",
        f"A router gives three scores, whose exponentials are {row(exps)}. The best two experts "
        f"are chosen, and their gates are renormalised. The experts' outputs would be "
        f"{row(outputs)}. They are mixed into y, whose gradient is {number(d_y)}.",
        [
            Part(
                "Find y.",
                ["A gate is its exponential, divided by the sum of the two that were chosen."],
                number(y),
            ),
            Part(
                "Find the gradients of the three experts' outputs.",
                ["Each is its gate × d_y. The expert that was not chosen gets nothing."],
                row(d_outputs),
            ),
            Part(
                "Find the gradients of the three scores.",
                ["Each of the two chosen scores gets gate × d_y × (output − y)."],
                row(layer.router.weight.grad[0].round(9) + 0),
            ),
        ],
    )


def delta_steps(dice: Dice) -> Question:
    values = np.array(dice.shuffled([4, 8, 12, 16, 20])[:2], float)
    beta, decay = (
        np.array([1, dice.choice([0.25, 0.5, 0.75])]),
        np.array([1, dice.choice([0.5, 0.25])]),
    )
    rule, ones = DeltaRule(), np.ones((2, 1))
    out = rule.forward(ones, ones, values[:, None], beta, decay)
    *_, d_value, d_beta, _ = rule.backward(np.array([[0.0], [4]]))
    return Question(
        "Two steps of the delta rule",
        f"The memory is one number, and starts at 0. Both tokens have the query 1 and the key 1. "
        f"Their values are {row(values)}, their betas {row(beta)}, and their decays {row(decay)}. "
        "The loss is 4 times the second output.",
        [
            Part(
                "Find the second output.",
                ["Let the first value fade. Then add beta × (the second value − what is left)."],
                number(out[1, 0]),
            ),
            Part(
                "Find the gradient of the second beta.",
                ["It is 4 × the second token's error."],
                number(d_beta[1]),
            ),
            Part(
                "Find the gradient of the first value.",
                ["Going back through the second token, 4 is multiplied by decay × (1 − beta)."],
                number(d_value[0, 0]),
            ),
        ],
    )
