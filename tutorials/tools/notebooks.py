"""From a chapter to a Jupyter notebook, by way of jupytext's percent format."""

import os
import re
import shutil
import textwrap
from pathlib import Path

from tutorials.tools.github_math import INLINE
from tutorials.tools.pages import Block, PageError, Piece, parse, without_outputs

_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_LINK = re.compile(r"(!?)\[([^\]]*)\]\((?!https?:|#)([^)#]+)(#[^)]*)?\)")
# On the page, code that only draws is folded away. A notebook's cells cannot be.
_FOLDED_CODE = re.compile(
    r"<details>\n<summary>.*</summary>\n\n(```python.*\n(?:.*\n)*?```\n)\n</details>\n"
)


def write_notebook(chapter: Path, folder: Path) -> Path:
    """Write `chapter` into `folder` as a notebook with no outputs. An existing one is refused."""
    try:
        import jupytext  # type: ignore[import-untyped]
    except ImportError:
        raise PageError('notebooks need jupytext: pip install -e ".[notebooks]"') from None

    file = folder / f"{chapter.stem}.ipynb"
    if file.exists():
        raise PageError(f"{file} exists and may hold your work; delete it, or give another --out")
    folder.mkdir(parents=True, exist_ok=True)
    text = _FOLDED_CODE.sub(r"\1", chapter.read_text(encoding="utf-8"))
    pieces, _ = without_outputs(parse(text))
    script, markdown = "", ""
    for piece in pieces:
        if isinstance(piece, Block) and piece.runs:
            script += f"{_markdown_cell(markdown)}# %%\n{_code(piece)}\n"
            markdown = ""
        else:
            markdown += _markdown(piece, chapter, text, folder)
    notebook = jupytext.reads(script + _markdown_cell(markdown), fmt="py:percent")
    notebook.metadata = {"kernelspec": _KERNEL}
    jupytext.write(notebook, file)
    return file


def _code(block: Block) -> str:
    code = block.body + ("plt.show()\n" if "picture" in block.flags else "")
    if module := block.flags.get("requires"):
        return (
            f'import importlib.util\n\nif not importlib.util.find_spec("{module}"):\n'
            f'    print("This cell needs {module}, which is not installed.")\n'
            f"else:\n{textwrap.indent(code, '    ')}"
        )
    return code


def _markdown(piece: Piece, chapter: Path, page: str, folder: Path) -> str:
    """Jupyter writes maths with plain dollars, and the notebook lives in another folder."""
    if isinstance(piece, Block):
        is_math = piece.language == "math"
        return f"$$\n{piece.body}$$\n" if is_math else str(Block(piece.language, piece.body))

    def relink(match: re.Match[str]) -> str:
        is_image, label, target, anchor = match.groups("")
        if is_image:
            if f"picture={Path(target).stem}\n" in page:
                return ""  # the cell above draws it
            (folder / target).parent.mkdir(exist_ok=True)
            shutil.copyfile(chapter.parent / target, folder / target)
        elif re.fullmatch(r"\d\d-.*\.md", target):
            target, anchor = target.removesuffix(".md") + ".ipynb", ""
        else:
            target = _path_from(folder, chapter.parent / target)
        return f"{is_image}[{label}]({target}{anchor})"

    return INLINE.sub(r"$\1$", _LINK.sub(relink, piece))


def _path_from(folder: Path, file: Path) -> str:
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # another drive, on Windows
        return file.resolve().as_uri()


def _markdown_cell(text: str) -> str:
    lines = "".join(f"# {line}".rstrip() + "\n" for line in text.strip().splitlines())
    return f"# %% [markdown]\n{lines}\n" if lines else ""
