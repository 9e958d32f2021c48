"""Multi30k, downloaded once into the user's cache.

Elliott, Frank, Sima'an and Specia, "Multi30K: Multilingual English-German Image Descriptions",
2016. Its makers provide it for non-commercial research and education.
"""

import os
from pathlib import Path

from numformer.support.errors import InputError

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


def files(split: str) -> list[Path]:
    """The English and the German file of "train", "val" or `TEST_SPLIT`, with checked hashes."""
    import pooch  # slow to import, and nothing else needs it

    cache = os.environ.get("NUMFORMER_CACHE") or _earlier_cache() or pooch.os_cache("numformer")
    corpus = pooch.create(Path(cache, "multi30k"), URL, registry=SHA256)
    try:
        return [Path(corpus.fetch(f"{split}.{language}.gz")) for language in ("en", "de")]
    except (OSError, ValueError) as error:
        raise InputError(
            f"could not download Multi30k from {URL}: {error}\nTo use local files: numformer train "
            "train.en.gz train.de.gz --valid val.en.gz val.de.gz --out DIR"
        ) from error


def _earlier_cache() -> Path | None:
    """Where the first release kept its downloads. On Windows, pooch would look elsewhere."""
    system = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return (
        Path(system, "numformer")
        if system and Path(system, "numformer/multi30k").is_dir()
        else None
    )
