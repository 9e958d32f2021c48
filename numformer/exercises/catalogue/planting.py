"""Making the wrong layers: a right layer's source with a few edits, in a module of its own.

The module has no file, but gives its source to `inspect` and to tracebacks like any other.
"""

import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import InspectLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from numformer.exercises.catalogue import right

_NAME, _FILE = f"{__package__}.wrong", str(Path(__file__).with_name("wrong.py"))


class _Text(InspectLoader):
    def __init__(self, source: str) -> None:
        self.source = source

    def get_source(self, fullname: str) -> str:
        return self.source


def planted(mistakes: Sequence[tuple[str, type, Mapping[str, str]]]) -> list[Any]:
    """For ("linear-3", Linear0, edits), the class Linear3."""
    head, *classes = re.split(r"^(?=class )", inspect.getsource(right), flags=re.MULTILINE)
    sources = {source.split()[1].partition("(")[0]: source.strip() for source in classes}
    wrong = {}
    for name, cls, edits in mistakes:
        own = cls.__name__.removesuffix("0") + name.rpartition("-")[2]
        wrong[own] = _edited(sources[cls.__name__], {cls.__name__: own, **edits})
    loader = _Text(head + "\n\n\n".join(wrong.values()) + "\n")
    spec: Any = spec_from_file_location(_NAME, _FILE, loader=loader)
    module = sys.modules[_NAME] = module_from_spec(spec)
    exec(compile(loader.source, _FILE, "exec"), vars(module))
    return [vars(module)[name] for name in wrong]


def _edited(source: str, edits: Mapping[str, str]) -> str:
    """A line break in an edit is one between two statements. A line that is emptied goes."""
    for old, new in edits.items():
        old, new = (text.replace("\n", "\n" + 8 * " ") for text in (old, new))
        source = source.replace(old, new)
    return re.sub(r"^ +\n", "", source, flags=re.MULTILINE)
