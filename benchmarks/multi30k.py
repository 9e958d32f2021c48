"""Multi30k for the benchmarks: from a folder of its `.gz` files, or from the download cache."""

from pathlib import Path

import numformer as nf
from numformer.text import multi30k


def read_split(split: str, folder: str | None) -> list[tuple[str, str]]:
    if folder is None:
        return nf.read_pairs(*multi30k.files(split))
    return nf.read_pairs(Path(folder, f"{split}.en.gz"), Path(folder, f"{split}.de.gz"))
