"""Drawing a user's text as it is: in a font that has its characters, and never as maths."""

import warnings
from collections.abc import Iterable
from functools import cache
from typing import Any

_DEFAULT_FONT = "DejaVu Sans"  # comes with matplotlib
_LIKELY_FONTS = ("cjk", "yahei", "pingfang", "hiragino", "wqy", "simhei", "unicode", "noto")


def label_style(texts: Iterable[str]) -> dict[str, Any]:
    """Arguments for any matplotlib text that shows some of `texts`."""
    families, _ = _fonts_for(frozenset(c for text in texts for c in text if c.isprintable()))
    return {"fontfamily": list(families), "parse_math": False, "usetex": False}


def legible(texts: list[str]) -> list[str]:
    """A character that no font has is written as its code, such as U+732B, and not as a box."""
    _, missing = _fonts_for(frozenset(c for text in texts for c in text if c.isprintable()))
    if missing:
        warnings.warn(
            f"no installed font has {min(missing)!r}, so the picture shows its code; install one, "
            "such as Noto Sans CJK for Chinese (Debian and Ubuntu: apt install fonts-noto-cjk)",
            stacklevel=3,
        )
    return ["".join(f"U+{ord(c):04X}" if c in missing else c for c in text) for text in texts]


@cache
def _fonts_for(characters: frozenset[str]) -> tuple[tuple[str, ...], frozenset[str]]:
    """Font families that together cover `characters`, and the characters that none has."""
    from matplotlib import font_manager

    def lacking(path: str, wanted: frozenset[str]) -> frozenset[str]:
        font = font_manager.get_font(path)
        return frozenset(c for c in wanted if not font.get_char_index(ord(c)))

    families = [_DEFAULT_FONT]
    missing = lacking(font_manager.findfont(_DEFAULT_FONT), characters)
    # matplotlib's own list of fonts is cached, and would not have one that was just installed.
    for path in sorted(font_manager.findSystemFonts(), key=_preference) if missing else []:
        if "lastresort" in path.lower():  # claims every character, and draws a box for each
            continue
        try:
            still_missing = lacking(path, missing)
            if still_missing != missing and font_manager.get_font(path).scalable:
                font_manager.fontManager.addfont(path)
                families.append(font_manager.get_font(path).family_name)
                missing = still_missing
        except (OSError, RuntimeError):  # a font that FreeType cannot draw, such as colour emoji
            continue
        if not missing:
            break
    return tuple(families), missing


def _preference(path: str) -> tuple[bool, ...]:
    name = path.lower()
    unlikely = not any(hint in name for hint in _LIKELY_FONTS)
    return unlikely, "bold" in name, "serif" in name
