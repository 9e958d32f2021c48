"""From a file to its text, within the limits on size."""

import gzip
import zlib
from pathlib import Path

from numformer.support.errors import InputError
from numformer.text.reading.encodings import decode

MAX_FILE_BYTES = 500_000_000  # after unzipping
MAX_LINE_CHARACTERS = 1_000_000

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unzip it, or save it as CSV UTF-8",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV UTF-8",
    b"PAR1\x15": "a Parquet file; export it as JSON Lines or CSV",
    b"BZh91AY": "compressed with bzip2; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
}


def read_text(path: Path, encoding: str | None) -> tuple[str, str]:
    """The file's text, unzipped if need be, and the encoding that it was read in."""
    contents = _read_bytes(path)
    for start, what in _NOT_TEXT.items():
        if contents.startswith(start):
            raise InputError(f"{path} is {what}")
    text, encoding = decode(contents, encoding, path)
    if "\0" in text:
        line_number = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{path} has a zero byte in line {line_number}: it is damaged or not text, "
            "or is UTF-16 and needs --encoding utf-16-le"
        )
    # Files that were joined together keep a mark at each seam.
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    if "\n" not in text:  # only then does a lone CR end a line, as on old Macs
        text = text.replace("\r", "\n")
    for number, line_text in enumerate(lines_of(text), start=1):
        check_line_length(line_text, f"line {number} of {path}")
    return text, encoding


def lines_of(text: str) -> list[str]:
    """Split at line feeds only: `str.splitlines` would also split at U+2028 and others."""
    return text.removesuffix("\n").split("\n") if text else []


def check_line_length(line: str, where: str) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"{where} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters; "
            "put each sentence on a line of its own"
        )


def _read_bytes(path: Path) -> bytearray:
    too_large = InputError(
        f"{path} holds more than the limit of {MAX_FILE_BYTES / 1e6:g} MB of text; use part of it"
    )
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file of pairs, or two aligned files")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise too_large
        with open(path, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            contents = bytearray()
            while block := stream.read(2**22):
                contents += block
                if len(contents) > MAX_FILE_BYTES:
                    raise too_large
            return contents
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(f"{path} is a cut-off or corrupt gzip file; fetch it again") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
