"""Cutting classes and functions out of the library's source, into a file that stands alone.

Starters and solutions are made this way each time, so they cannot drift from the library. What
comes out imports only public names. Any other helper is copied in, and type annotations and
argument checks are left behind.
"""

import ast
import inspect
import re
import symtable
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numformer
import numformer.layers
import numformer.model
import numformer.optim
from numformer.exercises.starters.simplifying import simplified

TO_WRITE = ("forward", "backward", "update", "merged")  # the methods that a starter leaves empty
_PUBLIC = (numformer, numformer.layers, numformer.model, numformer.optim)
_COPIED = ("split_heads", "merge_heads")  # public, but writing them is part of an exercise
_WIDTH = 100


def standalone(targets: Mapping[str, Any], *, blank: bool = False) -> str:
    """The source of `targets` under these names, with all that they need. `blank` empties them."""
    whole = _gather(targets, blank=False)
    cut = _gather(targets, blank=True) if blank else whole
    # A starter keeps the solution's imports and constants, which the student will want too.
    plain = sorted(line for line in whole.imports if "numpy" not in line)
    ours = [
        f"from {m} import {', '.join(sorted(names))}" for m, names in sorted(whole.ours.items())
    ]
    head = [plain, ["import numpy as np"], list(map(_wrapped_import, ours)), whole.constants]
    top = "\n\n".join("\n".join(lines) for lines in head if lines)
    return "\n\n\n".join([top, *cut.helpers, *cut.targets]) + "\n"


@dataclass
class _Pieces:
    imports: set[str] = field(default_factory=set)
    ours: dict[str, set[str]] = field(default_factory=dict)  # public names, by module
    constants: list[str] = field(default_factory=list)
    helpers: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)


def _gather(targets: Mapping[str, Any], blank: bool) -> _Pieces:
    pieces, done = _Pieces(), set(targets)

    def cut(thing: Any, name: str, blank: bool) -> str:
        source, scope = _source_and_scope(thing)
        source = _rewritten(source, blank)
        source = re.sub(r"^(class|def) \w+", rf"\1 {name}", source, count=1, flags=re.MULTILINE)
        for used in global_names(symtable.symtable(source, name, "exec")):
            if used in scope and used not in done:
                done.add(used)
                provide(used, scope[used])
        return source

    def provide(name: str, value: Any) -> None:
        home = next((m for m in _PUBLIC if name in m.__all__ and getattr(m, name) is value), None)
        if home and name not in _COPIED:
            pieces.ours.setdefault(home.__name__, set()).add(name)
        elif isinstance(value, ModuleType):
            alias = "" if name == value.__name__ else f" as {name}"
            pieces.imports.add(f"import {value.__name__}{alias}")
        elif not callable(value):
            pieces.constants.append(f"{name} = {value!r}")
        elif value.__module__.startswith("numformer.") and value.__module__ != "numformer.swap":
            pieces.helpers.append(cut(value, name, blank=False))
        else:
            pieces.imports.add(f"from {value.__module__} import {name}")

    pieces.targets = [cut(thing, name, blank) for name, thing in targets.items()]
    return pieces


def _source_and_scope(thing: Any) -> tuple[str, dict[str, Any]]:
    """With `blocks.final_norm(...)` turned into a call of a helper like any other."""
    source = simplified(textwrap.dedent(inspect.getsource(thing)))
    scope = dict(vars(inspect.getmodule(thing)))
    for name, value in list(scope.items()):
        if isinstance(value, ModuleType) and value.__name__.startswith("numformer."):
            source = re.sub(rf"(?<![\w.]){name}\.(?=\w)", "", source)
            scope = vars(value) | scope
    return source, scope


def global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())
    for child in table.get_children():
        yield from global_names(child)


def _rewritten(source: str, blank: bool) -> str:
    """Edits whole lines, found by the syntax tree, so that comments and layout survive."""
    lines = source.splitlines()
    (top,) = ast.parse(source).body
    edits: list[tuple[int, int, list[str]]] = []  # lines[start:stop] = replacement
    for node in top.body if isinstance(top, ast.ClassDef) else [top]:
        if not isinstance(node, ast.FunctionDef):
            continue
        to_write = node is top or node.name in TO_WRITE
        if to_write or node.name == "__init__" or node.decorator_list:
            edits += _function_edits(node, lines, blank and to_write)
        elif not blank and f"self.{node.name}" in source:  # a helper method of the answer
            edits += _function_edits(node, lines, blank=False)
        else:
            edits.append((node.lineno - 2, node.end_lineno or 0, []))
    for start, stop, replacement in sorted(edits, reverse=True):
        lines[start:stop] = replacement
    return "\n".join(lines)


def _function_edits(
    function: ast.FunctionDef, lines: list[str], blank: bool
) -> Iterator[tuple[int, int, list[str]]]:
    first, end = function.body[0], function.end_lineno or 0
    indent = " " * first.col_offset
    body = first.lineno - 1
    while lines[body - 1].strip()[:1] in ("#", ""):
        body -= 1
    yield function.lineno - 1, body, _header(function)

    docstring = ast.get_docstring(function) or ""
    if blank:
        start = (first.end_lineno or 0) if docstring else body
        yield start, end, [f"{indent}raise NotImplementedError  # replace this line"]
    elif plain := re.fullmatch("`([^`]+)`", docstring):  # a fast sum, which names its plain equal
        yield body, end, [f"{indent}return {plain[1]}"]
    else:
        yield from _statement_edits(function, lines)


def _statement_edits(
    function: ast.FunctionDef, lines: list[str]
) -> Iterator[tuple[int, int, list[str]]]:
    held = (getattr(node, name, None) for node in ast.walk(function) for name in ("body", "orelse"))
    for block in (block for block in held if isinstance(block, list)):
        for node in block:
            start = node.lineno - 1
            if _is_check(node):
                emptied = node is block[0] and all(map(_is_check, block))
                yield start, node.end_lineno, [" " * node.col_offset + "pass"] * emptied
            elif isinstance(node, ast.AnnAssign) and node.value:
                yield start, start + 1, [re.sub(r":[^=]+ = ", " = ", lines[start], count=1)]


def _is_check(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and ast.unparse(node).startswith("check_")


def _header(function: ast.FunctionDef) -> list[str]:
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    indent, arguments = " " * function.col_offset, ast.unparse(function.args)
    line = f"{indent}def {function.name}({arguments}):"
    if len(line) <= _WIDTH:
        return [line]
    inner = indent + "    "
    wrapped = textwrap.wrap(arguments, _WIDTH, initial_indent=inner, subsequent_indent=inner)
    return [f"{indent}def {function.name}(", *wrapped, f"{indent}):"]


def _wrapped_import(line: str) -> str:
    if len(line) <= _WIDTH:
        return line
    start, names = line.split(" import ")
    return f"{start} import (\n" + "".join(f"    {name},\n" for name in names.split(", ")) + ")"
