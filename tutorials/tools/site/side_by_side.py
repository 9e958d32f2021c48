"""A one-file model as a page, on which each class has its forward and backward side by side."""

import ast
import textwrap

from tutorials.tools.pages import Block


def side_by_side(source: str) -> str:
    """Markdown that has every line of `source`, in order."""
    lines, done, pieces = source.splitlines(keepends=True), 0, []

    def code(start: int, end: int | None) -> str:
        text = textwrap.dedent("".join(lines[start:end])).strip("\n")
        return str(Block("python", text + "\n")) if text else ""

    for node in ast.parse(source).body:
        body = node.body if isinstance(node, ast.ClassDef) else []
        methods = {each.name: each for each in body if isinstance(each, ast.FunctionDef)}
        if {"forward", "backward"} <= methods.keys():
            start, middle = methods["forward"].lineno - 1, methods["backward"].lineno - 1
            pair = code(start, middle) + code(middle, node.end_lineno)
            pieces += [code(done, start), f"````{{container}} side-by-side\n{pair}````\n"]
            done = node.end_lineno or 0
    return "\n".join([*pieces, code(done, None)])
