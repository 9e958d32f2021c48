"""The saved format: one `.npz` file with config, tokenizer and weights, and never a pickle.

    header            JSON, as UTF-8 bytes: format, version, config, tokenizer, and maybe run
    weights/NAME      one array for each of `model.named_parameters()`
    run/NAME          only in a run's checkpoint: the arrays that resuming needs

The file may come from anywhere, so every size that it declares is checked before it is allocated.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from numformer.core import Array
from numformer.model import Transformer, TransformerConfig
from numformer.support.errors import InputError
from numformer.support.files import atomic_write
from numformer.text import Tokenizer

FORMAT = "numformer model"
VERSION = 1
FILE_NAME = "model.npz"  # within a run folder

MAX_PARAMETERS = 500_000_000
MAX_LAYERS = 1_000
MAX_POSITION_TABLE = 2**25  # max_length * d_model
MAX_HEADER_BYTES = 32_000_000
MAX_HISTORY_BYTES = 1_000_000_000


@dataclass
class Saved:
    model: Transformer
    tokenizer: Tokenizer
    run: dict[str, Any] | None = None  # a run's settings
    run_arrays: dict[str, Array] = field(default_factory=dict)


def write(path: Path, saved: Saved, *, float16: bool = False) -> None:
    """Write atomically. `float16` rounds and compresses the weights, for sharing a model."""
    tokenizer = saved.tokenizer
    check_size(saved.model.config)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "config": asdict(saved.model.config),
        "tokenizer": {"alphabet": tokenizer.alphabet, "merges": tokenizer.merges},
        "run": saved.run,
    }
    text = json.dumps(header, default=lambda numpy_scalar: numpy_scalar.item())
    arrays: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8)}
    for name, parameter in saved.model.named_parameters():
        with np.errstate(over="ignore"):
            weights = parameter.value.astype(np.float16) if float16 else parameter.value
        if not np.isfinite(weights).all():
            raise FloatingPointError(f"{name} is not finite in {weights.dtype}")
        arrays[f"weights/{name}"] = weights
    arrays |= {f"run/{name}": array for name, array in saved.run_arrays.items()}
    with atomic_write(path) as file:
        (np.savez_compressed if float16 else np.savez)(file, **arrays)


def read(path: Path, *, with_run: bool = False) -> Saved:
    """Read a model file. The arrays that only resuming needs are skipped unless asked for."""
    with open(path, "rb") as file, blaming(path), zipfile.ZipFile(file) as archive:
        header = _read_header(archive)
        config = TransformerConfig(**header["config"])
        check_size(config)
        tokenizer = Tokenizer(**header["tokenizer"])
        if not len(tokenizer) == config.source_vocab_size == config.target_vocab_size:
            raise ValueError("its tokenizer and its model have different vocabularies")

        weights = _read_arrays(archive, "weights/", max_bytes=8 * config.num_parameters)
        if sum(array.size for array in weights.values()) != config.num_parameters:
            raise ValueError("it does not hold the weights that its config describes")
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise ValueError("some of its weights are not finite")
        model = Transformer(config, rng=0)
        if any(array.dtype == np.float64 for array in weights.values()):
            model = model.astype(np.float64)
        model.load_state_dict(weights)

        run_bytes = 16 * config.num_parameters + MAX_HISTORY_BYTES
        run_arrays = _read_arrays(archive, "run/", run_bytes) if with_run else {}
        return Saved(model, tokenizer, header.get("run"), run_arrays)


def check_size(config: TransformerConfig) -> None:
    """Refuse a model beyond the limits, before anything is allocated for it."""
    for what, size, limit in [
        ("parameters", config.num_parameters, MAX_PARAMETERS),
        ("layers", config.num_encoder_layers + config.num_decoder_layers, MAX_LAYERS),
        ("position entries", config.max_length * config.d_model, MAX_POSITION_TABLE),
    ]:
        if size > limit:
            raise InputError(f"the model has {size:,} {what}, and the limit is {limit:,}")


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


_FOREIGN = "it is not a numformer model; `numformer train` writes one as model.npz"


def _read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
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


def _read_arrays(archive: zipfile.ZipFile, prefix: str, max_bytes: int) -> dict[str, Array]:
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
        if dtype.kind not in "fiu":
            raise ValueError(f"{member} holds {dtype} values, not numbers")
        if not 0 <= size <= max_bytes or size != archive.getinfo(member).file_size - stream.tell():
            raise ValueError(f"{member} declares the impossible shape {shape}")
        array = np.frombuffer(stream.read(size), dtype)  # reading to the end checks the CRC
        return array.reshape(shape, order="F" if fortran_order else "C")
