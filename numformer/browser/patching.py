"""A reader's version of a library excerpt, put in the place of the library's own code.

The class stays the same object and gets the new methods. So every model that holds one, and every
subclass, runs the reader's code. `running.library_as_it_is` is the way back.
"""

import __future__

import ast
import pkgutil
import sys
from typing import Any

from numformer.browser.cells import Cell
from numformer.core import Layer


def named_in(source: str) -> list[Any]:
    """What "package.module.Class.method,other" names. `other` is a sibling of the first."""
    first, *siblings = source.split(",")
    parent = first.rpartition(".")[0]
    return [pkgutil.resolve_name(name) for name in [first, *(f"{parent}.{s}" for s in siblings)]]


def quoted_by(source: str) -> list[Any]:
    """The whole classes or functions that those are from."""
    things, parent = named_in(source), source.partition(",")[0].rpartition(".")[0]
    return [pkgutil.resolve_name(parent)] if "." in things[0].__qualname__ else things


def patch(cell: Cell, namespace: dict[str, Any]) -> None:
    """`namespace` is the chapter's, which may have imported a function already."""
    originals = quoted_by(cell.source)
    home = vars(sys.modules[originals[0].__module__])
    tree = ast.parse(cell.code, cell.file)
    statements = {getattr(node, "name", ""): node for node in tree.body}
    if lost := [each.__name__ for each in originals if each.__name__ not in statements]:
        raise NameError(f"keep the name {lost[0]}, since the blocks below use it")
    exec(compile(tree, cell.file, "exec", __future__.annotations.compiler_flag), home)
    for original in originals:
        name = original.__name__
        if isinstance(original, type):
            _take_over(original, home[name], statements[name])
            home[name] = original
        else:
            ours = [vars(m) for key, m in sys.modules.items() if key.startswith("numformer")]
            for names in [*ours, namespace]:
                names.update({key: home[name] for key, held in names.items() if held is original})


def _take_over(original: type, edited: type, statement: ast.stmt) -> None:
    """Only what the excerpt shows: it may leave out `__init__`, for one."""
    written = {getattr(node, "name", getattr(node, "id", "")) for node in ast.walk(statement)}
    for name in written & vars(edited).keys():
        setattr(original, name, method := vars(edited)[name])
        closure = getattr(getattr(method, "__wrapped__", method), "__closure__", None)
        for held in closure or ():
            if held.cell_contents is edited:  # which is how super() finds its class
                held.cell_contents = original
    family = [original]
    for cls in family:  # which grows meanwhile
        family += cls.__subclasses__()
        if issubclass(cls, Layer):  # its `mixes` still holds, so it goes the same way as before
            cls._methods = (cls.forward, cls.backward)
