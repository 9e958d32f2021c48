"""The saved format: one `.npz` file with config, tokenizer and weights, and never a pickle.

    header            JSON, as UTF-8 bytes: format, version, config, tokenizer, changes, run, ...
    weights/NAME      one array for each of `model.named_parameters()`
    state/INDEX       only in format 2: the arrays that `changes` refers to; see changes.py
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

from numformer.core import Array, Layer
from numformer.model import Transformer, TransformerConfig
from numformer.support.errors import InputError
from numformer.support.files import atomic_write
from numformer.text import Tokenizer
from numformer.weights.changes import Changes, changes_in, from_json, restore, to_json

FORMAT = "numformer model"
VERSION = 2  # the newest
FILE_NAME = "model.npz"  # within a run folder

MAX_PARAMETERS = 500_000_000
MAX_LAYERS = 1_000
MAX_POSITION_TABLE = 2**25  # max_length * d_model
MAX_HEADER_BYTES = 32_000_000
MAX_HISTORY_BYTES = MAX_STATE_BYTES = 1_000_000_000


@dataclass
class Saved:
    model: Any
    tokenizer: Any = None
    run: dict[str, Any] | None = None  # a run's settings
    run_arrays: dict[str, Array] = field(default_factory=dict)
    longest_target: int = 0  # in tokens, of those in training that far outgrew their source
    threads: int = 0  # that the run has had; likewise


def write(path: Path, saved: Saved, *, float16: bool = False) -> None:
    """Write atomically. `float16` rounds and compresses the weights, for sharing a model."""
    model, tokenizer = saved.model, saved.tokenizer
    if isinstance(model, Transformer):
        check_size(model.config)
    changes, state_arrays = changes_in(model), list[Array]()
    state = {place: to_json(value, state_arrays) for place, value in changes.state.items()}
    header = {
        "format": FORMAT,
        # Format 1 says all that there is to say of a stock translator, and older versions read it.
        "version": 2 if changes.parts or state or tokenizer is None else 1,
        "config": _config_of(model),
        "tokenizer": tokenizer and {"alphabet": tokenizer.alphabet, "merges": tokenizer.merges},
        "changes": {"parts": changes.parts, "state": state},
        "run": saved.run,
        "longest_target": saved.longest_target,
        "threads": saved.threads,
    }
    text = json.dumps(header, default=lambda numpy_scalar: numpy_scalar.item()).encode()
    if len(text) > MAX_HEADER_BYTES or sum(a.nbytes for a in state_arrays) > MAX_STATE_BYTES:
        raise InputError(
            "the layers keep too much besides Parameters; use `remember` for activations"
        )
    arrays: dict[str, Any] = {"header": np.frombuffer(text, np.uint8)}
    for name, parameter in model.named_parameters():
        with np.errstate(over="ignore"):
            weights = parameter.value.astype(np.float16) if float16 else parameter.value
        if not np.isfinite(weights).all():
            raise FloatingPointError(f"{name} is not finite in {weights.dtype}")
        arrays[f"weights/{name}"] = weights
    arrays |= {f"state/{index}": array for index, array in enumerate(state_arrays)}
    arrays |= {f"run/{name}": array for name, array in saved.run_arrays.items()}
    with atomic_write(path) as file:
        (np.savez_compressed if float16 else np.savez)(file, **arrays)


def read(path: Path, model: Layer | None = None, *, with_run: bool = False) -> Saved:
    """Read a model file into `model`, or into a new Transformer. A misfit changes nothing.

    The arrays that only resuming needs are skipped unless asked for.
    """
    with open(path, "rb") as file, blaming(path), zipfile.ZipFile(file) as archive:
        header = _read_header(archive)
        changes = _read_changes(archive, header)
        tokenizer = header["tokenizer"] and Tokenizer(**header["tokenizer"])
        if model is None:
            model, weights = _stock_model(archive, header, changes, tokenizer)
            assign_state = restore(model, changes) if changes and changes.state else None
        else:
            _check_config(model, header["config"] or {})
            assign_state = restore(model, changes) if changes else None
            weights = _read_weights(archive, 8 * MAX_PARAMETERS)
        run_bytes = 16 * sum(array.size for array in weights.values()) + MAX_HISTORY_BYTES
        run_arrays = _read_arrays(archive, "run/", run_bytes) if with_run else {}
        _load_weights(model, weights)
        if assign_state:
            assign_state()
        counts = (int(header.get(name, 0)) for name in ("longest_target", "threads"))
        return Saved(model, tokenizer, header.get("run"), run_arrays, *counts)


def _read_changes(archive: zipfile.ZipFile, header: dict[str, Any]) -> Changes | None:
    """None for an early file of format 1, which does not say what its layers were."""
    if "changes" not in header:
        return None
    read_only = _read_arrays(archive, "state/", MAX_STATE_BYTES)
    arrays = {index: array.copy() for index, array in read_only.items()}
    state = {place: from_json(value, arrays) for place, value in header["changes"]["state"].items()}
    return Changes(header["changes"]["parts"], state)


def _stock_model(
    archive: zipfile.ZipFile, header: dict[str, Any], changes: Changes | None, tokenizer: Any
) -> tuple[Transformer, dict[str, Array]]:
    if changes and changes.parts:
        raise InputError(
            f"it was saved with {changes.summary()}. A file holds no code: build that model again "
            "in Python, and write nf.load(path, model=model)"
        )
    config = TransformerConfig(**header["config"])
    check_size(config)
    if tokenizer and not len(tokenizer) == config.source_vocab_size == config.target_vocab_size:
        raise ValueError("its tokenizer and its model have different vocabularies")
    weights = _read_weights(archive, 8 * config.num_parameters)
    if sum(array.size for array in weights.values()) != config.num_parameters:
        raise ValueError("it does not hold the weights that its config describes")
    return Transformer(config, rng=0), weights


def _config_of(model: Layer) -> dict[str, Any] | None:
    return asdict(model.config) if isinstance(model, Transformer) else None


def _check_config(model: Layer, saved: dict[str, Any]) -> None:
    for name, value in (_config_of(model) or {}).items():
        if saved.get(name, value) != value:
            raise InputError(f"its config has {name}={saved[name]!r}, and the model's {value!r}")


def _read_weights(archive: zipfile.ZipFile, max_bytes: int) -> dict[str, Array]:
    weights = _read_arrays(archive, "weights/", max_bytes)
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise ValueError("some of its weights are not finite")
    return weights


def _load_weights(model: Layer, weights: dict[str, Array]) -> None:
    """A weight that was saved in float64 is not rounded to fit the model."""
    try:
        model.load_state_dict(weights)
    except ValueError as error:
        raise InputError(f"its weights do not fit the model: {error}") from None
    for name, parameter in model.named_parameters():
        if weights[name].itemsize > parameter.value.itemsize:
            parameter.value = weights[name].astype(np.float64)
            parameter.grad = parameter.grad.astype(np.float64)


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
        if dtype.kind not in "biuf":
            raise ValueError(f"{member} holds {dtype} values, not numbers")
        if not 0 <= size <= max_bytes or size != archive.getinfo(member).file_size - stream.tell():
            raise ValueError(f"{member} declares the impossible shape {shape}")
        array = np.frombuffer(stream.read(size), dtype)  # reading to the end checks the CRC
        return array.reshape(shape, order="F" if fortran_order else "C")
