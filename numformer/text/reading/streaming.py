"""Reading lines from a pipe or a keyboard as they come."""

import codecs
import warnings
from collections.abc import Iterator
from typing import Any

from numformer.text.reading.files import check_line_length


def arriving_lines(stream: Any) -> Iterator[list[str]]:
    """The whole lines that have arrived, again and again: one if typed, hundreds from a file."""
    decoder = None
    unfinished = ""
    while block := stream.read1(2**15):
        if decoder is None:  # PowerShell and Notepad write UTF-16, with a mark
            is_utf16 = block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            decoder = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")("replace")
        *lines, unfinished = (unfinished + decoder.decode(block)).split("\n")
        if lines:
            yield _checked(lines)
        check_line_length(unfinished, "a line of the input")
    if decoder and (last := unfinished + decoder.decode(b"", final=True)):
        yield _checked([last])


def _checked(lines: list[str]) -> list[str]:
    if any("\ufffd" in line for line in lines):
        warnings.warn("some of the input is not UTF-8; save it as UTF-8", stacklevel=2)
    return lines
