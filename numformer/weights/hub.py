"""The files of a published model, in a folder or on the Hugging Face Hub."""

import json
import re
from pathlib import Path
from typing import Any

from numformer.support.errors import InputError, needing_hub


def may_be_hub_name(name: str) -> bool:
    """As `gpt2` and `owner/model` are, unless their first part is here: then they are paths."""
    is_shaped = re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name, re.ASCII) and not name.endswith(".npz")
    return bool(is_shaped) and not Path(name.partition("/")[0]).exists()


class Source:
    def __init__(self, name: str) -> None:
        self.name, self.is_folder = name, Path(name).is_dir()
        if not (self.is_folder or may_be_hub_name(name)):
            raise InputError("that is neither a folder nor a name on the hub, such as owner/model")

    def path(self, file: str, *, needed: bool = True) -> Path | None:
        """None if the model has no such file. A download shows its progress, and is kept."""
        if Path(file).name != file:
            raise InputError(f"it names the file {file!r}, which is outside its folder")
        if self.is_folder:
            return path if (path := Path(self.name, file)).is_file() else None
        with needing_hub(f"there is no model at {self.name}. If that is a name on the hub: "):
            from huggingface_hub import hf_hub_download, try_to_load_from_cache
        try:
            known = try_to_load_from_cache(self.name, file) or hf_hub_download(self.name, file)
        except Exception as error:  # of the network, the hub or the disk
            cause = error if hasattr(error, "response") else error.__cause__ or error
            status = getattr(getattr(cause, "response", None), "status_code", None)
            if not needed or (status == 404 and file != "config.json"):
                return None
            why = re.split(r"\n|\. ", str(cause))[0]
            raise InputError(
                f"there is no model at {self.name}, and its {file} could not be downloaded from "
                f"the hub ({why}). Check the name and the network. Or put its config.json, "
                "model.safetensors and tokenizer.json into a folder, and give that folder's path"
            ) from None
        return Path(known) if isinstance(known, str) else None

    def json(self, file: str, *, needed: bool = True) -> dict[str, Any]:
        """Empty if there is no such file."""
        path = self.path(file, needed=needed)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"its {file} is not the JSON that it should be ({error})") from None
