"""The library's source, by qualified name."""

import inspect
import pkgutil

from tutorials.tools.pages import PageError


def excerpt(names: str) -> str:
    """The source of "package.module.Class.method,other", under a comment that says where it is.

    Each name after a comma is a sibling of the first.
    """
    first, *siblings = names.split(",")
    parent = first.rpartition(".")[0]
    try:
        objects = [pkgutil.resolve_name(n) for n in [first, *(f"{parent}.{s}" for s in siblings)]]
    except (ImportError, AttributeError, ValueError) as error:
        raise PageError(f"cannot find the source of {names}: {error}") from None
    heading = f"# From {objects[0].__module__.replace('.', '/')}.py\n"
    sources = [inspect.getsource(thing) for thing in objects]
    if "." not in objects[0].__qualname__:
        return heading + "\n\n".join(sources)
    class_line = inspect.getsource(pkgutil.resolve_name(parent)).partition("\n")[0]
    return f"{heading}{class_line}\n    ...\n\n" + "\n".join(sources)
