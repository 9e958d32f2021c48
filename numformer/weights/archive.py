"""Reading the members of a model file. It may come from anywhere, so every size that it declares
is checked before it is allocated.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.support.errors import InputError

FORMAT = "numformer model"
VERSION = 4  # the newest
MAX_HEADER_BYTES = 32_000_000
_FOREIGN = "it is not a numformer model; `numformer train` writes one as model.npz"


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while reading `path` into one message about that file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        with open(path, "rb") as file:
            is_archive = b"PK".startswith(file.read(2))
        cause = "it is cut off or corrupt; copy it again" if is_archive else _FOREIGN
        raise InputError(f"cannot load {path}: {cause}") from error
    except Exception as error:  # a damaged header can make any step of reading fail
        raise InputError(f"cannot load {path}: it is corrupt ({error})") from error


def read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    if "header.npy" not in archive.namelist():
        raise InputError(_FOREIGN)
    header = json.loads(_read_array(archive, "header.npy", MAX_HEADER_BYTES).tobytes())
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(_FOREIGN)
    if header["version"] > VERSION:
        raise InputError(
            f"it has the newer format {header['version']}, and this numformer reads up to "
            f"format {VERSION}; upgrade numformer"
        )
    return header


def read_arrays(archive: zipfile.ZipFile, prefix: str, max_bytes: int) -> dict[str, Array]:
    arrays = {}
    for member in archive.namelist():
        if member.startswith(prefix):
            array = _read_array(archive, member, max_bytes)
            arrays[member.removeprefix(prefix).removesuffix(".npy")] = array
            max_bytes -= array.nbytes
    return arrays


def _read_array(archive: zipfile.ZipFile, member: str, max_bytes: int) -> Array:
    """Like `np.load`, which would allocate whatever size the file claims."""
    with archive.open(member) as stream:
        np.lib.format.read_magic(stream)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
        size = math.prod(shape) * dtype.itemsize
        if dtype.kind not in "biuf":
            raise ValueError(f"{member} holds {dtype} values, not numbers")
        if not 0 <= size <= max_bytes or size != archive.getinfo(member).file_size - stream.tell():
            raise ValueError(f"{member} declares the impossible shape {shape}")
        array = np.frombuffer(stream.read(size), dtype)  # reading to the end checks the CRC
        return array.reshape(shape, order="F" if fortran_order else "C")
