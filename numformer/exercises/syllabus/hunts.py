"""Chapter 12: bug hunts, dealt out from the catalogue of wrong layers."""

import hashlib
import unicodedata
from dataclasses import replace
from functools import cache

from numformer.exercises.catalogue import CATALOGUE
from numformer.exercises.syllabus.exercise import SUSPECT, Exercise
from numformer.exercises.syllabus.probes import on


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
}

_TASK = """
    This layer runs, but it has one mistake. Find it, and mend it where it stands.

    The class inherits its Parameters, children and settings from the library's layer, and has
    the same shapes. Read the code first and make a guess. Then run the check, which shows what
    the gradient checker makes of it. forward must go on giving the same values.
    """
_HINTS = (
    "Read the checker's table first. The gradients that are right clear the lines that made "
    "them, and whatever those lines depend on.",
    "Write the shape of every array beside its line. Then pair each step of forward with its step "
    "in backward: is one missing, out of order, or summed over another axis?",
    "Go through the usual suspects: += on every .grad; a sum, not a mean, for whatever was used "
    "many times; every constant factor and mask of forward; d_A = d_C @ B^T and d_B = A^T @ d_C "
    "for C = A @ B; gradients returned in the order of the inputs; no writing into an argument.",
)


def canonical(student: str) -> str:
    """An id as it is compared: case, outer spaces and full-width forms make no difference."""
    return unicodedata.normalize("NFKC", student).strip().casefold()


def hunt(name: str, seed: str = "", student: str = "") -> Exercise:
    """With no student, everyone gets the first layer of the pool."""
    pool = POOLS[name]
    if not canonical(student):
        return hunt_of(name, pool[0])
    key = "\n".join([seed, canonical(student), name])
    digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
    return replace(hunt_of(name, pool[int(digest[8:], 16) % len(pool)]), ticket=digest[:8])


@cache
def hunt_of(name: str, entry_name: str) -> Exercise:
    entry = CATALOGUE[entry_name]
    probes = [
        replace(p, target=SUSPECT) for p in on(entry.component, "the hunt's example", entry.builder)
    ]
    return Exercise(
        name, 12, _TASK, _HINTS, [entry.component], probes, entry.layer_class, entry.description
    )
