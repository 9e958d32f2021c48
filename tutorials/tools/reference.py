"""The API reference: the end of docs/api.md, written from signatures and docstrings."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from tutorials.tools.pages import COURSE

PAGE = COURSE.parent / "docs" / "api.md"
MARK = "<!-- The rest is written from the docstrings, by: python -m tutorials.tools api -->\n"
PUBLIC = [
    "numformer",
    "numformer.layers",
    "numformer.model",
    "numformer.optim",
    "numformer.text",
    "numformer.decoding",
    "numformer.plots",
    "numformer.explorer",
    "numformer.interop",
]


def page() -> str:
    """docs/api.md as it should be."""
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return introduction + "\n".join([MARK, *(f"{paragraph}\n" for paragraph in _paragraphs())])


def _paragraphs() -> Iterator[str]:
    listed: set[int] = set()
    for module in map(import_module, PUBLIC):
        yield f"## `{module.__name__}`"
        yield _text(module)
        things = {name: getattr(module, name) for name in module.__all__}
        if above := [f"`{name}`" for name, thing in things.items() if id(thing) in listed]:
            yield f"It also has {', '.join(above)}, as above."
        for name, thing in things.items():
            if id(thing) not in listed:
                listed.add(id(thing))
                yield from [f"### `{name}`", _signature(name, thing), _text(thing)]
                if inspect.isclass(thing) and (members := "\n".join(_members(thing))):
                    yield members


def _members(cls: type) -> Iterator[str]:
    """Its public methods and properties that have a docstring, and its `forward` in any case."""
    for name, member in inspect.getmembers(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        if name.startswith("_") or (owner is not cls and _is_public(owner)):
            continue
        if isinstance(member, property) and member.__doc__:
            yield f"- `.{name}`: {_one_line(member)}"
        elif inspect.isroutine(member) and member.__doc__:
            yield f"- {_signature(f'.{name}', member)}: {_one_line(member)}"
        elif name == "forward":
            yield f"- {_signature('.forward', member)}"


def _is_public(cls: type) -> bool:
    return any(cls.__name__ in import_module(module).__all__ for module in PUBLIC)


def _signature(name: str, thing: Any) -> str:
    """Without the annotations, which are in the source."""
    if getattr(thing, "_is_protocol", False):
        return f"`{name}` is a protocol: any object with these methods will do."
    parameters = inspect.signature(thing).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return re.sub("<object .*?>", "...", f"`{name}{inspect.Signature(bare)}`")  # a sentinel


def _text(thing: Any) -> str:
    """Its docstring. Outside code, what Markdown would take for emphasis or a tag is escaped."""
    if not thing.__doc__:
        raise ValueError(f"{thing} is public, so it needs a docstring")
    special = r"(`[^`]*`)|(?<=\s)(\*+)(?=\s)|([*<])"
    return re.sub(special, lambda m: m[1] or m[2] or f"\\{m[3]}", inspect.cleandoc(thing.__doc__))


def _one_line(thing: Any) -> str:
    return " ".join(_text(thing).split())
