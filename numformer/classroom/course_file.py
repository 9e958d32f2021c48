"""The course file, which selects exercises and gives them points."""

import configparser
import math
import secrets
from dataclasses import dataclass
from pathlib import Path

from numformer.exercises.folder import Manifest
from numformer.exercises.running.runner import Limits
from numformer.exercises.syllabus import NAMES, exercise_named, resolve
from numformer.exercises.syllabus.exercise import BACKWARD, FORWARD, RESULT
from numformer.support.errors import InputError

FORMAT = 1
_SETTINGS = ("format", "title", "seed", "backward_share", "time_limit", "memory_limit")
_HARDER = ("layer_norm", "attention", "multi_head", "transformer", "beam")


@dataclass(frozen=True)
class Course:
    title: str
    seed: str
    points: dict[str, float]  # by exercise, in chapter order
    backward_share: float
    limits: Limits

    @property
    def total(self) -> float:
        return round(sum(self.points.values()), 6)

    def worth(self, name: str, part: str) -> float:
        share = {RESULT: 1.0, FORWARD: 1 - self.backward_share, BACKWARD: self.backward_share}
        return round(self.points[name] * share[part], 6)

    def manifest(self, student: str = "") -> Manifest:
        limits = self.limits
        return Manifest(tuple(self.points), self.seed, student, limits.seconds, limits.megabytes)


def example() -> str:
    """A course file with every exercise, for an instructor to cut down."""
    lines = [
        "[course]",
        f"format = {FORMAT}",
        "title = The Transformer by hand",
        "# With a student's id, this picks their bug hunts. Keep it once the handout is out.",
        f"seed = {secrets.token_hex(4)}",
        "# The part of a layer's points that goes to backward. The rest goes to forward.",
        "backward_share = 0.6",
        "# For each exercise: seconds, and megabytes where the system can limit them.",
        f"time_limit = {Limits.seconds:g}",
        f"memory_limit = {Limits.megabytes}",
        "",
        "# Remove a line to leave its exercise out. With 0 points, it is set for practice.",
        "[points]",
    ]
    for name in NAMES:
        chapter = f"# {exercise_named(name).tutorial}"
        lines += [chapter] * (chapter not in lines) + [f"{name} = {5 if name in _HARDER else 3}"]
    return "\n".join(lines) + "\n"


def read_course(path: Path) -> Course:
    try:
        return _parse(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"there is no {path}; `numformer course init {path}` makes one") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    except configparser.Error as error:
        reason = " ".join(str(error).replace("'<string>'", path.name).split())
        raise InputError(f"{path} is not a course file: {reason}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(text: str) -> Course:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    if not parser.has_option("course", "format"):
        raise InputError(f"it must begin with [course], and then `format = {FORMAT}`")
    settings = parser["course"]
    if settings["format"] != str(FORMAT):
        raise InputError(f"this numformer reads format {FORMAT}, not {settings['format']!r}")
    for found, known, kind in [
        (parser.sections(), ("course", "points"), "section"),
        (list(settings), _SETTINGS, "setting"),
    ]:
        if unknown := [name for name in found if name not in known]:
            raise InputError(f"there is no {kind} {unknown[0]!r}; there are {', '.join(known)}")
    if not settings.get("seed"):
        raise InputError("[course] needs a seed: any word, such as `seed = spring`")
    if not (parser.has_section("points") and parser.options("points")):
        raise InputError("list at least one exercise under [points], such as `linear = 3`")

    points: dict[str, float] = {}
    for key, value in parser["points"].items():
        if resolve(key) in points:
            raise InputError(f"{resolve(key)} is listed twice")
        points[resolve(key)] = _number(key, value, 0, 10_000)

    def setting(name: str, default: float, least: float, most: float) -> float:
        return _number(name, settings.get(name, str(default)), least, most)

    return Course(
        " ".join(settings.get("title", "Exercises").split()),
        settings["seed"],
        {name: points[name] for name in NAMES if name in points},
        setting("backward_share", 0.6, 0, 1),
        Limits(
            setting("time_limit", Limits.seconds, 1, 3600),
            int(setting("memory_limit", Limits.megabytes, 128, 1_000_000)),
        ),
    )


def _number(name: str, text: str, least: float, most: float) -> float:
    try:
        value = float(text.partition("#")[0])
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        raise InputError(f"{name} must be a number from {least} to {most:,}, not {text!r}")
    return value
