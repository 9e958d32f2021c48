"""What a user calls a model: a run folder, a model file, or a published model's folder or name."""

from pathlib import Path

from numformer.core import Layer
from numformer.support.errors import InputError
from numformer.weights import model_file, published
from numformer.weights.hub import may_be_hub_name


def open_model(name: str, for_classes: bool = False) -> model_file.Saved:
    if is_published(name):
        return published.read(name, for_classes=for_classes)
    return read_ours(Path(name))


def is_published(name: str) -> bool:
    is_folder = Path(name, "config.json").exists() and not Path(name, model_file.FILE_NAME).exists()
    return is_folder or may_be_hub_name(name)


def read_ours(
    path: Path, model: Layer | None = None, *, with_run: bool = False
) -> model_file.Saved:
    return model_file.read(_file_of(path), model, with_run=with_run, open_base=open_model)


def kind_at(name: str) -> str:
    """Without reading its weights."""
    if is_published(name):
        return published.kind_at(name)
    return model_file.read_run(_file_of(Path(name)))[0]


def _file_of(path: Path) -> Path:
    file = path / model_file.FILE_NAME if path.is_dir() else path
    if not file.exists():
        raise InputError(f"there is no model at {file}; give the --out folder of `numformer train`")
    if file.suffix == ".safetensors":
        raise InputError(
            f"{file} is only a part of a published model; give the folder that it is in"
        )
    return file


def lasting_name(name: str) -> str:
    """One that means the same from any working folder."""
    return name if may_be_hub_name(name) else str(Path(name).resolve())
