"""Every exercise, in chapter order."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from numformer.exercises.syllabus import (
    assistants,
    attention,
    basics,
    hunts,
    inside,
    language_models,
    later_layers,
    long_texts,
    model,
    norms,
    search,
    tokens,
)
from numformer.exercises.syllabus.dealing import drawn_for
from numformer.exercises.syllabus.derivations import GRADES, derivation, is_derivation
from numformer.exercises.syllabus.effort import MINUTES
from numformer.exercises.syllabus.exercise import Exercise
from numformer.exercises.syllabus.sealed import read_sealed, sealed_file
from numformer.support.errors import InputError

_PARTS: tuple[ModuleType, ...] = basics, tokens, norms, attention, model, search, language_models
_PARTS += assistants, long_texts, later_layers, inside
_FIXED = {exercise.name: exercise for part in _PARTS for exercise in part.EXERCISES}
_CHAPTERS = {name: exercise.chapter for name, exercise in _FIXED.items()}
_CHAPTERS |= {name: hunts.LATER_CHAPTERS.get(name, 12) for name in hunts.POOLS}
NAMES = tuple(sorted(_CHAPTERS, key=_CHAPTERS.__getitem__))
# A file is named by its place here, and people keep those files: add each new name to _ADDED.
# A learner's own folder has the GRADES, which are layers to derive, only when they ask.
_ADDED: tuple[str, ...] = ("t5_bias", "answer_log_prob", "distillation", "bug_hunt_chat")
_ADDED += ("dpo_loss", "bug_hunt_dpo", "grpo_loss", "bug_hunt_grpo")
_ADDED += ("online_softmax", "block_backward", "recompute")
_ADDED += ("experts", "balancing", "bug_hunt_experts")
_ADDED += ("running_sum", "delta_rule", "bug_hunt_delta")
_ADDED += ("attribution", "unbroadcast", "graph_order", "tape")
NUMBERED = (*(name for name in NAMES if name not in _ADDED), *GRADES, *_ADDED)
DEALT = (*hunts.POOLS, *GRADES)  # those that differ from student to student


def exercise_named(
    name: str, seed: str = "", student: str = "", own: str = "", entry: str = ""
) -> Exercise:
    """`seed` and `student` choose what is DEALT, unless `entry` names a hunt's wrong layer.

    The folder `own` has an instructor's exercises.
    """
    if _is_an_instructors(name, own):
        found = read_sealed(sealed_file(Path(own), name))
    elif name in hunts.POOLS:
        found = hunts.hunt_of(name, entry) if entry else hunts.hunt(name, seed, student)
    elif is_derivation(name):
        found = derivation(name, seed, student)
    else:
        found = _FIXED[name]
    ticket = drawn_for(name, seed, student)[:8] if name in DEALT else ""
    if not found.expected:  # an instructor's has its own
        found = replace(found, minutes=MINUTES[name[:8] if is_derivation(name) else name])
    return replace(found, seed=seed, student=student, own=own, entry=entry, ticket=ticket)


def is_ours(name: str) -> bool:
    return name in NAMES or is_derivation(name)


def is_reserved(name: str) -> bool:
    """An instructor may have taken a name before we added it. Then theirs takes its place."""
    return is_ours(name) and (name in DEALT or name not in _ADDED)


def _is_an_instructors(name: str, own: str) -> bool:
    if not is_ours(name):
        return True
    return bool(own) and not is_reserved(name) and sealed_file(Path(own), name).is_file()


def file_name(name: str, own: str = "") -> str:
    if name not in NUMBERED or _is_an_instructors(name, own):
        return f"{name}.py"
    return f"{NUMBERED.index(name) + 1:02}_{name}.py"


def resolve(text: str, names: Sequence[str] = NUMBERED) -> str:
    """The exercise meant by `linear`, `2`, `02_linear` or a path to its file."""
    stem = re.split(r"[/\\]", text)[-1].lower().removesuffix(".py").replace("-", "_")
    for name in names:
        whole = file_name(name).removesuffix(".py")
        number = whole.removesuffix(name).rstrip("_")
        if stem and stem in (name, whole, number, number.lstrip("0")):
            return name
    close = difflib.get_close_matches(stem, names, n=1)
    cure = f"did you mean {close[0]}?" if close else f"there are {', '.join(names)}"
    raise InputError(f"there is no exercise {text!r} here; {cure}")
