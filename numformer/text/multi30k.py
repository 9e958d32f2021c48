"""Multi30k, downloaded once into the user's cache.

Elliott, Frank, Sima'an and Specia, "Multi30K: Multilingual English-German Image Descriptions",
2016. Its makers provide it for non-commercial research and education.
"""

import hashlib
import os
import sys
from pathlib import Path

from numformer.support.errors import InputError
from numformer.support.files import atomic_write

URL = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
SHA256 = {
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
}
CREDIT = (
    "Multi30k (Elliott, Frank, Sima'an and Specia, 2016), for non-commercial research and education"
)
TEST_SPLIT = "test_2016_flickr"
_MAX_BYTES = 2_000_000  # three times the largest file


def cache_folder() -> Path:
    """NUMFORMER_CACHE if it is set, and otherwise the system's usual place."""
    if chosen := os.environ.get("NUMFORMER_CACHE"):
        return Path(chosen)
    system_cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
    return Path(system_cache or Path.home() / usual) / "numformer"


def files(split: str) -> list[Path]:
    """The English and the German file of "train", "val" or `TEST_SPLIT`, with checked hashes."""
    paths = [cache_folder() / "multi30k" / f"{split}.{language}.gz" for language in ("en", "de")]
    for path in paths:
        if not (path.is_file() and _is_genuine(path.name, path.read_bytes())):
            _download(path)
    return paths


def _is_genuine(name: str, contents: bytes) -> bool:
    return hashlib.sha256(contents).hexdigest() == SHA256[name]


def _download(path: Path) -> None:
    from http.client import HTTPException
    from urllib.request import urlopen

    print(f"Downloading {path.name} to {path.parent}", file=sys.stderr)
    try:
        with urlopen(f"{URL}/{path.name}", timeout=30) as response:
            contents = response.read(_MAX_BYTES)
        if not _is_genuine(path.name, contents):
            raise OSError("its SHA-256 hash is not the expected one")
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(contents)
    except (OSError, HTTPException) as error:
        raise InputError(
            f"could not download {URL}/{path.name}: {error}\nTo use local files: numformer train "
            "train.en.gz train.de.gz --valid val.en.gz val.de.gz --out DIR"
        ) from error
