"""Bug hunts, dealt out from the catalogue of wrong layers."""

from dataclasses import replace
from functools import cache

from numformer.exercises.catalogue.answers import ENTRIES, SLIPS
from numformer.exercises.syllabus.dealing import drawn_for
from numformer.exercises.syllabus.exercise import SUSPECT, Exercise
from numformer.exercises.syllabus.form import layer_case


def _numbered(**numbers: str) -> tuple[str, ...]:
    return tuple(f"{kind.replace('_', '-')}-{n}" for kind in numbers for n in numbers[kind])


# One step, then a formula, then wiring. Marking deals a student's hunts again from their id, so
# these pools are part of the stored format: never add to them, or change their order. Entries
# that can be mended in two ways with different outputs are left out.
POOLS = {
    "bug_hunt_1": _numbered(embedding="123", linear="123456789", positions="12", relu="12345"),
    "bug_hunt_2": _numbered(layer_norm="5123467", softmax="1234", cross_entropy="12345"),
    "bug_hunt_3": _numbered(
        multi_head="12",
        attention="12345",
        self_attention="12",
        post_norm="12",
        pre_norm="12",
        feed_forward="1",
        decoder="1",
    ),
    "bug_hunt_chat": _numbered(answer="123"),
    "bug_hunt_dpo": _numbered(preferences="123"),
    "bug_hunt_grpo": _numbered(policy="123"),
    "bug_hunt_experts": _numbered(experts="1234"),
    "bug_hunt_delta": _numbered(delta="1234"),
}
HUNTED = {entry.name: entry for entry in ENTRIES + SLIPS}
# The first three hunts are in chapter 12.
LATER_CHAPTERS = {"bug_hunt_chat": 18, "bug_hunt_dpo": 19, "bug_hunt_grpo": 20}
_BEYOND_THE_CHECKER = tuple(LATER_CHAPTERS)  # in these, forward may be wrong too
LATER_CHAPTERS |= {"bug_hunt_experts": 22, "bug_hunt_delta": 23}

_TASK = """
    This layer runs, but it has one mistake. Find it, and mend it where it stands.

    The class inherits its Parameters, children and settings from the library's layer, and has
    the same shapes. forward must go on giving the same values. For practice, the check shows what
    the gradient checker makes of the layer. Where the hunt counts for marks, it says only whether
    the mistake is still there.
    """
_HINTS = (
    "Derive the backward pass yourself, from forward, before you read the one that is here. Then "
    "compare the two, one gradient at a time.",
    "Write the shape of every array beside its line. Then pair each step of forward with its step "
    "in backward: is one missing, out of order, or summed over another axis?",
    "Go through the usual suspects: += on every .grad; a sum, not a mean, for whatever was used "
    "many times; every constant factor and mask of forward; d_A = d_C @ B^T and d_B = A^T @ d_C "
    "for C = A @ B; gradients returned in the order of the inputs; no writing into an argument.",
)
_LATER_TASK = """
    This layer runs, but it has one mistake. Find it, and mend it where it stands.

    Its docstring and the chapter say what it must compute. The mistake may be in forward, in
    backward, or in both alike, so a gradient check may find no fault. Change only those two
    methods, and freeze nothing. For practice, the check says what differs from the right layer.
    Where the hunt counts for marks, it says only whether the mistake is still there.
    """
_LATER_HINTS = (
    "A gradient check asks only whether backward fits forward. Ask also whether forward is the "
    "formula of the chapter, and whether everything that gets a gradient is meant to learn.",
    "Beside each array, write which model it comes from, and which position of the text each of "
    "its columns is about. Then follow one token through the layer by hand.",
    "The logits at position t score the token at t + 1, in both passes. The reference is a model "
    "of its own, and no gradient goes into it or through it. A ratio compares with `old`, and the "
    "KL term with `reference`.",
)
_OWN_LAST_HINT = {
    "bug_hunt_experts": "A row of x goes to the router and to several experts. A chosen "
    "probability is in its own gate, and in the total. An expert's output was multiplied by its "
    "gate. And a probability that was not chosen is in no gate at all.",
    "bug_hunt_delta": "A step has three states: the one before, the faded one, and the one after. "
    "Which of them did each line of forward read? The key and the faded state are each used twice. "
    "And the gradient goes back through the decay.",
}


def hunt(name: str, seed: str = "", student: str = "") -> Exercise:
    """With no student, everyone gets the first layer of the pool."""
    pool, digest = POOLS[name], drawn_for(name, seed, student)
    return hunt_of(name, pool[int(digest[8:], 16) % len(pool) if digest else 0])


@cache
def hunt_of(name: str, entry_name: str) -> Exercise:
    entry = HUNTED[entry_name]
    case = layer_case(entry.component, "the hunt's example", entry.builder)
    probes = [replace(probe, target=SUSPECT) for probe in case]
    found = Exercise(name, LATER_CHAPTERS.get(name, 12), _TASK, _HINTS, [entry.component], probes)
    if name in _BEYOND_THE_CHECKER:
        found = replace(found, task=_LATER_TASK, hints=_LATER_HINTS, suits_the_checker=False)
    if name in _OWN_LAST_HINT:
        found = replace(found, hints=(*_HINTS[:2], _OWN_LAST_HINT[name]))
    return replace(found, suspect=entry.layer_class, mistake=entry.description)
