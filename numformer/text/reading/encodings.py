"""Which encoding a file is in. Almost any bytes decode in a legacy one, so guesses need proof."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

from numformer.support.errors import InputError

_MARKS = [  # UTF-32's little-endian mark begins like UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
]
# German, French, Spanish, Portuguese and Swedish.
_WESTERN_ALPHABETS = ["äöüßé", "àâçéèêëîïôœùû", "áéíóúñü¿¡", "áàâãçéêíóôõú", "åäöé"]
_WESTERN_PUNCTUATION = "‘’‚“”„«»–—…€°\u00a0"
_COMMONEST_CHINESE = "的一是不了我你他她在有这這们們个個人很好。？，"


def decode(contents: bytearray, named: str | None, path: Path) -> tuple[str, str]:
    """The text, and its encoding. `named` is for files that are neither marked nor UTF-8."""
    try:
        named = named and codecs.lookup(named).name
        encoding = next((name for mark, name in _MARKS if contents.startswith(mark)), None)
        if encoding is None and not (named and (contents.isascii() or 0 in contents)):
            with suppress(UnicodeDecodeError):
                return contents.decode("utf-8"), "utf-8"
        encoding = encoding or named or _evident_legacy_encoding(contents) or "utf-8"
        return contents.decode(encoding), encoding
    except LookupError:
        raise InputError(f"there is no encoding {named!r}; try utf-8, cp1252 or gbk") from None
    except UnicodeDecodeError as error:
        line = contents.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} is not {encoding} text (line {line}). Name its encoding, such as --encoding "
            "cp1252 (Excel or Notepad in Western Europe) or --encoding gbk (in China)."
        ) from None


def _evident_legacy_encoding(contents: bytearray) -> str | None:
    # Misread, other encodings give rare Chinese characters, or a jumble of accents.
    with suppress(UnicodeDecodeError):
        foreign = re.sub(r"[\0-\x7f]+", "", contents.decode("gb18030"))  # a superset of GBK
        if sum(map(foreign.count, _COMMONEST_CHINESE)) >= max(3, 0.15 * len(foreign)):
            return "gb18030"
    with suppress(UnicodeDecodeError):
        text = contents.decode("cp1252")
        letters = {c.lower() for c in set(text) if not c.isascii()} - set(_WESTERN_PUNCTUATION)
        one_language = any(letters <= set(alphabet) for alphabet in _WESTERN_ALPHABETS)
        # A word of accents alone, or a quotation mark inside a word, comes from another code page.
        if one_language and not re.search(r"[À-ÿ]{4}|\w[‚„”“…€]\w", text):
            return "cp1252"
    return None
