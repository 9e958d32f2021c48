"""Pencil questions with small numbers of a student's own. The library computes the answers."""

from collections.abc import Callable

from numformer.classroom.quiz_questions import (
    assistants,
    basics,
    inside,
    language_models,
    later_layers,
    long_texts,
    tokens,
    training,
    transformer,
)
from numformer.classroom.quiz_questions.question import Question
from numformer.exercises.syllabus.dealing import Dice

# By chapter. A question needs nothing from a later chapter.
QUESTIONS: dict[int, list[Callable[[Dice], Question]]] = {
    2: [basics.chain_rule, basics.finite_differences],
    3: [basics.linear_backward, basics.feed_forward_backward],
    4: [basics.softmax_backward, basics.cross_entropy],
    5: [tokens.bpe_merges, tokens.embedding_backward],
    6: [transformer.layer_norm_row],
    7: [transformer.attention_weight],
    8: [transformer.two_heads],
    9: [transformer.shapes, transformer.parameter_count],
    10: [training.adam_steps],
    11: [tokens.greedy_and_beam],
    12: [training.find_the_bug],
    14: [language_models.gpt_block_backward, tokens.sampling],
    15: [language_models.rotary_positions, language_models.grouped_queries],
    16: [training.masked_loss],
    17: [training.lora_backward],
    18: [assistants.answer_mask],
    19: [assistants.dpo_gradient],
    20: [assistants.clipped_gradient],
    21: [long_texts.softmax_in_blocks],
    22: [later_layers.routed_token],
    23: [later_layers.delta_steps],
    24: [inside.patch_estimate],
    25: [inside.back_through_a_tape],
}


def questions_of(chapter: int, key: str) -> list[Question]:
    """A chapter's questions, with numbers that follow from `key`.

    Each has dice of its own, so its numbers do not depend on the rest of the quiz. They do depend
    on the name of its function: after a renaming, old quizzes cannot be printed again.
    """
    drawn = [ask(Dice(f"{key} {ask.__name__}")) for ask in QUESTIONS[chapter]]
    return [question._replace(chapter=chapter) for question in drawn]
