"""The library's source, by qualified name."""

import inspect

from numformer.browser.patching import named_in, quoted_by
from tutorials.tools.pages import PageError


def excerpt(names: str) -> str:
    """The source of "package.module.Class.method,other", under a comment that says where it is."""
    try:
        objects = named_in(names)
    except (ImportError, AttributeError, ValueError) as error:
        raise PageError(f"cannot find the source of {names}: {error}") from None
    heading = f"# From {objects[0].__module__.replace('.', '/')}.py\n"
    sources = [inspect.getsource(thing) for thing in objects]
    if "." not in objects[0].__qualname__:
        return heading + "\n\n".join(sources)
    class_line = inspect.getsource(quoted_by(names)[0]).partition("\n")[0]
    return f"{heading}{class_line}\n    ...\n\n" + "\n".join(sources)
