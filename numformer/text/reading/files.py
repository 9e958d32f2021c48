"""From a file to its bytes, and from bytes to text, within the limits on size."""

import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from warnings import warn
from zipfile import BadZipFile, ZipFile

from numformer.support.errors import InputError

MAX_FILE_BYTES = 500_000_000  # after unzipping
MAX_LINE_CHARACTERS = 1_000_000
ZIP = b"PK\x03\x04"  # and so a workbook too

_NOT_A_TABLE = re.compile(r"(?i)(^|/)(\.|__MACOSX|_about|licen[cs]e|readme|copying|citation)|/$")
_NOT_TEXT = {
    rb"\xd0\xcf\x11\xe0": "an old or locked Excel workbook; save it as .xlsx, with no password",
    rb"PAR1\x15|%PDF-|PK\x03\x04": "Parquet, PDF or a workbook, and no text; export it as text",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\(\xb5/\xfd|\x1f\x8b": "compressed; unpack it first",
    rb"(?s).{257}ustar[\0 ]": "a tar archive; unpack it, and name the table inside",
}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong into one message, with the file's name."""
    try:
        yield
    except (gzip.BadGzipFile, BadZipFile, zlib.error, EOFError):
        raise InputError(f"{path} is a cut-off or corrupt gzip, zip or Excel file") from None
    except UnicodeDecodeError as error:
        place = f"line {error.object[: error.start].count(10) + 1} is not {error.encoding}"
        raise InputError(f"cannot read {path}: {place}; mend it, or name its --encoding") from None
    except (InputError, OSError, RuntimeError) as error:  # the last is a zip's password
        cause = "it is a folder" if path.is_dir() else getattr(error, "strerror", error)
        raise InputError(f"cannot read {path}: {cause}") from None


def read_lines(path: Path, encoding: str | None) -> tuple[list[str], str]:
    """A text file's lines, and its name and encoding in words."""
    with reading(path):
        text, origin = decode(*read_bytes(path), encoding)
        return lines_of(text), origin


def read_text(path: Path, encoding: str | None) -> tuple[str, str]:
    """Text with plain line feeds and whole accents, and the file's name and encoding in words."""
    with reading(path):
        text, origin = decode(*read_bytes(path), encoding)
        if not text.strip():
            raise InputError("it is empty")
        return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", text)), origin


def read_bytes(path: Path) -> tuple[bytes, str]:
    """The contents and name of a file, of a gzipped one, or of the one table in a zip."""
    _check_size(path.stat().st_size)
    with open(path, "rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek()[:2] == b"\x1f\x8b" else file
        _check_size(len(contents := stream.read(MAX_FILE_BYTES + 1)))
    archive = ZipFile(io.BytesIO(contents)) if contents.startswith(ZIP) else None
    _check_size(sum(member.file_size for member in archive.infolist()) if archive else 0)
    if not archive or "xl/workbook.xml" in archive.namelist():
        return contents, str(path)
    names = [name for name in archive.namelist() if not _NOT_A_TABLE.search(name)]
    if len(names) != 1:
        raise InputError(f"it is no .xlsx, and no zip of one table, but holds {names[:5]}")
    return archive.read(names[0]), f"{names[0]} in {path}"


def decode(contents: bytes, name: str, named: str | None) -> tuple[str, str]:
    """The text, and its name and encoding in words. `named` is for all but plain Unicode."""
    from chardet import EncodingEra, detect

    if what := next((what for start, what in _NOT_TEXT.items() if re.match(start, contents)), None):
        raise InputError(f"it is {what}")
    found = detect(contents, encoding_era=EncodingEra.MODERN_WEB, max_bytes=len(contents) + 1)
    encoding = (found["encoding"] or "ascii").lower()
    encoding = encoding if "utf" in encoding else named or encoding.replace("ascii", "utf-8")
    if not named and "utf" not in encoding:  # any bytes pass for some older encoding
        as_utf8 = contents.decode("utf-8", "replace")
        if len(re.findall(r"[^\0-\x7f\ufffd]", as_utf8)) > 2 * as_utf8.count("\ufffd"):
            contents.decode("utf-8")  # it is UTF-8 with a few bad bytes, and this says where
        warn(f"{name} is no UTF-8, and is taken for {encoding}; see --encoding", stacklevel=2)
    try:  # files that were joined together keep a mark at each seam
        text = contents.decode(encoding).removeprefix("\ufeff").replace("\n\ufeff", "\n")
    except LookupError:
        raise InputError(f"there is no encoding {named!r}; try utf-8, cp1252 or gbk") from None
    if "\0" in text:
        raise InputError("it has a zero byte: it is damaged or no text, or needs an --encoding")
    return text if "\n" in text else text.replace("\r", "\n"), f"{name} ({encoding})"  # old Macs


def lines_of(text: str) -> list[str]:
    """Split at line feeds only: `str.splitlines` would also split at U+2028 and others."""
    lines = text.removesuffix("\n").split("\n") if text else []
    if len(longest := max(lines, key=len, default="")) > MAX_LINE_CHARACTERS:
        limit = f"the limit of {MAX_LINE_CHARACTERS:,} characters"
        raise InputError(f"line {lines.index(longest) + 1} is longer than {limit}")
    return lines


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"it holds more than the limit of {MAX_FILE_BYTES / 1e6:g} MB; use a part")
