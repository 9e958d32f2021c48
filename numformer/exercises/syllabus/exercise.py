"""What an exercise is: a task, hints, our answer, and the probes that test an attempt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from numformer.exercises.catalogue.entry import Builder
from numformer.exercises.syllabus import as_json
from numformer.exercises.syllabus.findings import Finding, Seen

# Given what the student's code did and what ours does: what is wrong, or None.
Judge: TypeAlias = Callable[[Seen, Seen], Finding | None]

FORWARD, BACKWARD, RESULT = "forward", "backward", "result"  # the parts that are marked
STYLE = "style"  # a probe that can only earn a note
ESSENTIAL = "essential"  # a probe that sees whether the answer ignores what the exercise is about

CHAPTERS = {
    2: "02-chain-rule.md",
    3: "03-linear.md",
    4: "04-softmax-and-loss.md",
    5: "05-tokens-and-positions.md",
    6: "06-add-and-norm.md",
    7: "07-attention.md",
    8: "08-multi-head.md",
    9: "09-the-whole-model.md",
    10: "10-training.md",
    11: "11-decoding.md",
    12: "12-debugging.md",
    14: "14-language-model.md",
    15: "15-gpt2-to-llama.md",
    16: "16-bert.md",
    17: "17-fine-tuning.md",
    18: "18-chat.md",
    19: "19-preferences.md",
    20: "20-rewards.md",
    21: "21-long-texts.md",
    22: "22-experts.md",
    23: "23-fixed-memory.md",
    24: "24-looking-inside.md",
    25: "25-autograd.md",
}


@dataclass(frozen=True)
class Probe:
    """One claim about one class or function.

    `observe` runs in the student's process, and only takes notes. `judge` runs outside it.
    """

    target: str  # the name in the student's file
    part: str
    claim: str
    observe: Callable[[Any], Seen]
    judge: Judge
    advice: str = ""  # shown when the judge complains
    example: Builder | None = None  # a layer with inputs, for the gradient checker
    # Judges a backward pass whose forward is wrong. Without one, the probe is then waived.
    second_judge: Judge | None = None
    edge: bool = False  # a special case, which junk may get right and a near miss may turn to NaN
    optional: bool = False  # shows that an attempt is real if it passes, and costs nothing if not
    repeats: bool = False  # runs only what other probes run too


@dataclass(frozen=True)
class Exercise:
    name: str
    chapter: int  # 0 for none
    task: str
    hints: tuple[str, ...]
    ours: Sequence[Any]  # the classes and functions to be written, as we wrote them
    probes: Sequence[Probe]
    forward_is_given: bool = False
    minutes: int = 0  # an estimate, or 0 for none
    language: str = "en"  # of the task and the hints
    generated: str = ""  # the part of the task that was made up for one student
    # The arguments of `exercise_named` that give this exercise, in this process or another.
    seed: str = ""
    student: str = ""
    own: str = ""
    entry: str = ""
    ticket: str = ""  # in work that was dealt to one student, a code that stands for their id
    quiet: bool = False  # a hunt that counts for marks says no more than whether it is mended
    suspect: type | None = None  # in a bug hunt, the wrong layer that is handed out
    mistake: str = ""  # and what is wrong with it
    suits_the_checker: bool = True  # not if the mistake may be one that no gradient check can see
    # Where there is no source to cut them from: a generated layer, or an instructor's exercise.
    starter_code: str = ""
    solution_code: str = ""
    expected: tuple[str, ...] = ()  # what each probe saw of a solution that is not here

    @property
    def targets(self) -> Mapping[str, Any]:
        """Our answers, by the names that they have in the student's file."""
        if self.suspect:
            return {SUSPECT: self.ours[0]}
        return {answer.__name__: answer for answer in self.ours}

    @property
    def parts(self) -> tuple[str, ...]:
        """There is one mark where forward is handed out, right or nearly right."""
        has_backward = any(probe.part == BACKWARD for probe in self.probes)
        is_whole = has_backward and not (self.suspect or self.forward_is_given)
        return (FORWARD, BACKWARD) if is_whole else (RESULT,)

    @property
    def tutorial(self) -> str:
        return f"tutorials/{CHAPTERS[self.chapter]}" if self.chapter in CHAPTERS else ""

    def wanted(self, index: int) -> Seen:
        """What a probe sees of our own answer, in the form in which a student's arrives."""
        if self.expected:
            return _recorded(self.expected[index])
        return _observed(self.probes[index], self.targets[self.probes[index].target])


_recorded: Callable[[str], Seen] = lru_cache(maxsize=1024)(as_json.decode)


@lru_cache(maxsize=4096)
def _observed(probe: Probe, answer: Any) -> Seen:
    seen: Seen = as_json.plain(probe.observe(answer))
    return seen


SUSPECT = "Suspect"  # every bug hunt's class: the catalogue's own name would give the answer away
