"""Small PNG files, each stamped with what it was drawn from.

Pixels change with every version of matplotlib, so a check compares the stamp and not the picture.
"""

import hashlib
import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

from numformer.tasks.loading import PACKAGED_MODEL

_KEY = "drawn from"


def stamp(code: str) -> str:
    """A fingerprint of `code`, and of the packaged model if the code loads it."""
    digest = hashlib.sha256(code.encode())
    if "nf.load()" in code:
        digest.update(PACKAGED_MODEL.read_bytes())
    return digest.hexdigest()[:16]


def stamp_of(path: Path) -> str | None:
    if not path.exists():
        return None
    with Image.open(path) as image:
        return image.info.get(_KEY)


def write(figure: Figure, path: Path, drawn_from: str) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    info = PngImagePlugin.PngInfo()
    info.add_text(_KEY, drawn_from)
    path.parent.mkdir(exist_ok=True)
    with Image.open(buffer) as image:  # a palette makes the file a third of the size
        small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(path, pnginfo=info, optimize=True)
