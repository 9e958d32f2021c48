"""Where a page speaks of a terminal or a clone, the site has something live to offer."""

import hashlib
import html
import re

from numformer.browser.cells import plan
from numformer.exercises.syllabus import NAMES, exercise_named
from numformer.notebook import is_file, is_model
from tutorials.tools.labels import Say
from tutorials.tools.notebooks import TRY_FIRST
from tutorials.tools.pages import Block, Piece, cells_of, without_outputs

PRACTICE = "../practice.html"
SOME_SITE = "https://this-site/"  # book.js puts the real address in its place
_CHECK = re.compile(r"numformer exercises check (\w+)\n")
_NAME = rf"`({'|'.join(NAMES)})`"


def with_cells(pieces: list[Piece], t: Say) -> list[Piece]:
    """Each block of Python, with its output, in an element that scripts/cells.js brings to life."""
    pieces, outputs = without_outputs(pieces)
    cells, wrapped = cells_of(pieces), []
    for piece in pieces:
        if piece not in cells:
            wrapped.append(piece)
            continue
        cell = cells[piece]
        data = {
            "number": cell.number,
            "key": key_of(piece),
            "seconds": cell.seconds,
            "needs": " ".join(str(each.number) for each in plan([*cells.values()][: cell.number])),
            "source": cell.source,
            "picture": piece.flags.get("picture", ""),
            "lacks": _lacking(piece, t),
        }
        told = " ".join(f'data-{k}="{html.escape(str(v))}"' for k, v in data.items() if v != "")
        output = ["\n", outputs[piece]] if piece in outputs else []
        wrapped += [f'<div class="cell" {told}>\n\n', piece, *output, "\n</div>\n"]
    return wrapped


def key_of(block: Block) -> str:
    """Readers' edits are kept under this, so it is part of a stored format."""
    return hashlib.sha256(block.body.encode()).hexdigest()[:12]


def _lacking(block: Block, t: Say) -> str:
    needed = block.flags.get("requires", "matplotlib")
    if block.runs_in_a_browser:
        return ""
    return t("a download") if is_model(needed) or is_file(needed) else needed


def exercises_of(chapter: str) -> list[str]:
    return [name for name in NAMES if exercise_named(name).tutorial.endswith(f"/{chapter}.md")]


def with_exercises(piece: Piece, t: Say, in_tables: bool) -> Piece:
    """Each mention of an exercise opens it."""

    def link(name: str, inside: str, kind: str = "") -> str:
        return f'<a {kind}href="{PRACTICE}#exercise={name}">{inside}</a>'

    def named(match: re.Match[str]) -> str:
        return link(match[1], f"<code>{match[1]}</code>")

    def opener(name: str) -> str:
        minutes = t("about {0} minutes").format(exercise_named(name).minutes)
        return link(name, f"<b>{name}</b> <small>{minutes}</small>", 'class="exercise" ')

    if isinstance(piece, Block):
        is_a_list = piece.language == "sh" and not _CHECK.sub("", piece.body)
        openers = "".join(map(opener, _CHECK.findall(piece.body) if is_a_list else []))
        return f'<p class="exercises">{openers}</p>\n' if openers else piece
    piece = TRY_FIRST.sub(lambda m: m[0].replace(f"<code>{m[1]}</code>", named(m)), piece)
    piece = re.sub(rf"\[{_NAME}\]\(\S*exercises\.md\)", named, piece)
    if in_tables:
        piece = re.sub(r"(?m)^\| (?!`).*", lambda row: re.sub(_NAME, named, row[0]), piece)
    piece = re.sub(
        r"`(numformer exercises derive (\d))`",
        rf'<a href="{PRACTICE}#derive=\2"><code>\1</code></a>',
        piece,
    )
    return re.sub(
        r"\[([^\]]*)\]\(\S*website\.md#practice\)", rf'<a href="{PRACTICE}">\1</a>', piece
    )


def with_wheel(text: str, wheel: str) -> str:
    """A command that installs from a clone installs from the address `wheel` instead."""
    text = re.sub(r'(?s)<span class="in-a-clone">.*?</span>', "", text)
    text = re.sub(r"(pip install (?:-q )?)\.(?=[\s;])", rf"\g<1>{wheel}", text)
    return re.sub(r'pip install "\.(\[\w+\])"', rf'pip install "numformer\1 @ {wheel}"', text)
