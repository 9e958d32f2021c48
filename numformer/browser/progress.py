"""progress.json, which the website puts into a download beside the work."""

import json
from typing import Any

from numformer.support.errors import InputError

FILE, FORMAT = "progress.json", 1
_KINDS = {"read": 2, "place": 2, "chapter": 1, "block": 3}  # and the length of each one's path


def read(text: str) -> dict[str, Any]:
    """The folder's "title", its files that were "begun" or "passed", and the "book"'s entries."""
    try:
        fields = json.loads(text)
        if fields["format"] <= FORMAT:
            book = [([*map(str, path)], str(kept)) for path, kept in fields["book"]]
            if any(_KINDS[path[0]] != len(path) for path, _ in book):
                raise ValueError
            files = {state: [*map(str, fields[state])] for state in ("begun", "passed")}
            return {"title": str(fields["title"]), "book": book} | files
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{FILE} is damaged. Take it out of the zip, and upload that") from None
    raise InputError(f"{FILE} is from a newer website than this one")
