"""A Markdown page as a list of pieces: prose, and fenced blocks."""

import re
from dataclasses import dataclass
from pathlib import Path

from numformer.browser.cells import Cell

COURSE = Path(__file__).resolve().parents[1]
LOCAL_LINK = re.compile(r"(?<=\]\()(?!https?:)([^)#\s]+)(?=(#?))")  # the path; any # after it
_FENCE = re.compile(r"^```(.*)\n((?:.*\n)*?)```\n", re.MULTILINE)
_FLAGS = ("edit", "from", "output", "picture", "requires", "seconds", "source", "varies")


class PageError(Exception):
    """Something is wrong with a page. The message says what."""


@dataclass(frozen=True)
class Block:
    """`info` is what follows the backticks: a language, then flags that GitHub does not show."""

    info: str
    body: str
    line: int = 0  # of the opening backticks

    @property
    def language(self) -> str:
        return self.info.partition(" ")[0]

    @property
    def flags(self) -> dict[str, str]:
        return {name: value for name, _, value in (w.partition("=") for w in self.info.split()[1:])}

    @property
    def runs(self) -> bool:
        return self.language == "python" and "source" not in self.flags

    @property
    def runs_in_a_browser(self) -> bool:
        """Which has no matplotlib, no files and no published weights."""
        return self.language == "python" and not {"picture", "requires"} & {*self.flags}

    def __str__(self) -> str:
        return f"```{self.info}\n{self.body}```\n"


Piece = str | Block


def chapters() -> list[Path]:
    return sorted(COURSE.glob("[0-9][0-9]-*.md"))


def picture_of(block: Block, page: Path) -> Path | None:
    name = block.flags.get("picture")
    return page.parent / "images" / f"{name}.png" if name else None


def parse(text: str) -> list[Piece]:
    """Prose and blocks in turn, beginning and ending with prose, which may be empty."""
    pieces: list[Piece] = []
    end = 0
    for match in _FENCE.finditer(text):
        block = Block(match[1], match[2], text.count("\n", 0, match.start()) + 1)
        if unknown := [flag for flag in block.flags if flag not in _FLAGS]:
            raise PageError(f"line {block.line}: {unknown[0]!r} is none of {', '.join(_FLAGS)}")
        pieces += [text[end : match.start()], block]
        end = match.end()
    pieces.append(text[end:])
    if any(isinstance(p, str) and re.search(r"^\s*```", p, re.MULTILINE) for p in pieces):
        raise PageError("a fence is indented or never closed, so its block would not be checked")
    return pieces


def cells_of(pieces: list[Piece]) -> dict[Block, Cell]:
    blocks = [piece for piece in pieces if isinstance(piece, Block) and piece.language == "python"]
    return {
        b: Cell(number, b.body, int(b.flags.get("seconds", 0)), b.flags.get("source", ""))
        for number, b in enumerate(blocks, start=1)
    }


def without_outputs(pieces: list[Piece]) -> tuple[list[Piece], dict[Block, Block]]:
    """The page as its author wrote it, and the output that was recorded after each block."""
    kept: list[Piece] = []
    outputs = {}
    for piece in pieces:
        if isinstance(piece, Block) and "output" in piece.flags:
            gap, code = kept.pop(), kept[-1] if kept else None
            if str(gap).strip() or not (isinstance(code, Block) and code.runs):
                raise PageError(f"line {piece.line}: this output follows no code")
            outputs[code] = piece
        else:
            kept.append(piece)
    return kept, outputs
