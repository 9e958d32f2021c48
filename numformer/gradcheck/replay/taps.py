"""Watching and changing the value of each expression in the user's own code, as it runs.

Every function is compiled again from its source, with `tap(number, expression)` in the place of
each expression. The file is not touched, and a function whose source cannot be had is left alone.
"""

import ast
import copy
import linecache
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from numformer.gradcheck.replay.held import own_functions
from numformer.gradcheck.replay.passes import Replay
from numformer.gradcheck.replay.plan import Pass
from numformer.support.arguments import is_float

Edit = Callable[[Any, FrameType], Any]  # from an expression's value to the one used instead
_MARK = "<taps>"  # a constant in the new code, which is then replaced by the Taps object
_TAPPED = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare)
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)


@dataclass(eq=False)
class Site:
    """One expression in the source."""

    node: ast.expr
    statement: ast.stmt | ast.Lambda
    file: str
    function: str

    @cached_property
    def text(self) -> str:
        return ast.unparse(self.node)

    @property
    def is_whole(self) -> bool:
        """Is it all that its statement assigns, adds or returns?"""
        return getattr(self.statement, "value", None) is self.node

    @property
    def decides(self) -> bool:
        return isinstance(self.statement, ast.If)

    @property
    def target(self) -> str | None:
        """To what it is assigned or added."""
        if not self.is_whole:
            return None
        targets = getattr(self.statement, "targets", [getattr(self.statement, "target", None)])
        return ast.unparse(targets[0]) if targets[0] else None

    @property
    def name(self) -> str:
        """What it is assigned to, if it is, or else its own text."""
        return self.text if isinstance(self.statement, ast.AugAssign) else self.target or self.text

    @property
    def is_constant(self) -> bool:
        return isinstance(self.node, ast.Constant)

    @property
    def computes(self) -> bool:
        """Does it make a new value, and not just look one up?"""
        return isinstance(self.node, ast.Call | ast.BinOp | ast.UnaryOp | ast.Compare)

    @property
    def is_a_name(self) -> bool:
        return isinstance(self.node, ast.Name | ast.Attribute)

    @property
    def is_a_negation(self) -> bool:
        return isinstance(self.node, ast.UnaryOp)

    @property
    def is_looped_over(self) -> bool:
        return getattr(self.statement, "iter", None) is self.node

    def holds(self, other: "Site") -> bool:
        return other is not self and other.node in ast.walk(self.node)

    def line(self, templates: Mapping["Site", str]) -> str:
        """The statement, with each site's expression put for the `_` of its template."""
        edited: dict[int, Any] = {}
        for site in sorted(templates, key=lambda site: len(site.text)):  # the inner ones first
            new, old = ast.parse(templates[site], mode="eval").body, site.node
            blanks = [node for node in ast.walk(new) if getattr(node, "id", "") == "_"]
            inner = copy.deepcopy(old, dict(edited))
            edited[id(old)] = copy.deepcopy(new, {id(blank): inner for blank in blanks})
        return ast.unparse(copy.deepcopy(self.statement, edited)).partition("\n")[0]


class Taps:
    def __init__(self, replay: Replay) -> None:
        self.replay = self.running = replay
        self.sites: list[Site] = []
        self.edits: Mapping[Site, Edit] = {}
        self.log: dict[Site, list[Any]] = {}  # every value of each site, by first appearance
        self.stages: dict[Site, str] = {}  # in which of the two passes that was
        self.limit = self.left = math.inf  # expressions that a run may evaluate
        self.cost = 300  # of a pass, in expressions evaluated; this much is the replay's own

    def tap(self, number: int, value: Any) -> Any:
        site, self.left = self.sites[number], self.left - 1
        if self.left < 0:
            raise RuntimeError("an edit has made a loop endless")
        if site in self.edits:
            value = self.edits[site](value, sys._getframe(1))
        if self.stages.setdefault(site, self.running.stage) == self.running.stage:
            kept = value.copy() if isinstance(value, np.ndarray) else value
            self.log.setdefault(site, []).append(kept)
        return value

    def turn(self, site: Site) -> int:
        """How often the site has been evaluated in this run."""
        return len(self.log.get(site, ()))

    def run(
        self, action: Callable[[], Any], edits: Mapping[Site, Edit], on: Replay | None = None
    ) -> Any:
        """The result of `action` with these edits, or None if they make it raise."""
        self.running = on or self.replay
        self.edits, self.log, self.left = edits, {}, self.limit
        try:
            return action()
        except Exception:
            return None
        finally:
            self.edits, self.left = {}, math.inf


def shown(sites: Iterable[Site], templates: Mapping[Site, str] | None = None) -> str:
    """Their statements, for the end of a paragraph; with `templates`, also as those edit them."""
    functions: dict[str, dict[int, str]] = {}
    for site in sorted(sites, key=lambda site: site.statement.lineno):
        lines = functions.setdefault(f"\n  {Path(site.file).name}, in {site.function}", {})
        edited = f"\n    ->  {site.line(templates)}" if templates else ""
        lines[site.statement.lineno] = f"\n  {site.statement.lineno:4}  {site.line({})}{edited}"
    return "".join(function + "".join(lines.values()) for function, lines in functions.items())


@lru_cache(maxsize=4096)
def by_template(template: str) -> Edit:
    """The edit that is written as Python, with `_` for the old value."""
    code = compile(template, "<edit>", "eval")
    return lambda old, frame: eval(code, frame.f_globals, {"np": np, **frame.f_locals, "_": old})


@contextmanager
def tapped(replay: Replay, plain: Pass, work: int) -> Iterator[Taps]:
    """Yields with the log of one pass. It is empty if that pass differs from the `plain` one, or
    if a pass for each site would be more than twice the `work` allowed."""
    taps = Taps(replay)
    taps.limit = work
    replay.rewind()
    unedited = replay.snapshot
    replay.freeze()  # an edit may write into arrays that a plain pass leaves alone
    originals = {function: function.__code__ for function in own_functions(replay.roots)}
    by_file: dict[str, list[FunctionType]] = {}
    for function, code in originals.items():
        by_file.setdefault(code.co_filename, []).append(function)
    try:
        for file, functions in by_file.items():
            with suppress(SyntaxError, ValueError):  # it is no longer the file that was run
                _tap_file(file, functions, taps)
        made = taps.run(replay.run, {})
        sizes = (np.size(v) // 200 for log in taps.log.values() for v in log if is_float(v))
        taps.cost += sum(map(len, taps.log.values())) + sum(sizes)
        is_same = made and all(
            np.array_equal(made.gradients[tensor], gradient, equal_nan=True)
            for tensor, gradient in plain.gradients.items()
            if is_float(gradient)
        )
        if not is_same or taps.cost * len(taps.log) > 2 * work:
            taps.log = {}
        yield taps
    finally:
        replay.rewind()
        replay.snapshot = unedited
        for function, code in originals.items():
            function.__code__ = code


def _tap_file(file: str, functions: list[FunctionType], taps: Taps) -> None:
    source = "".join(linecache.getlines(file, functions[0].__globals__))
    tree, changed = ast.parse(source), ast.parse(source)
    unchanged = dict(zip(ast.walk(changed), ast.walk(tree), strict=True))
    lines = {function.__code__.co_firstlineno for function in functions}

    def visit(node: Any, statement: Any, function: str, is_called: bool = False) -> Any:
        if isinstance(node, _FUNCTIONS):
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            function = getattr(node, "name", "<lambda>") if function or first in lines else ""
        if isinstance(node, ast.stmt | ast.Lambda):
            statement = unchanged[node]
        if isinstance(node, ast.JoinedStr | ast.pattern | ast.arguments | ast.Assert):
            return node
        for name, child in ast.iter_fields(node):
            if isinstance(child, list) and name != "decorator_list":
                child[:] = [
                    visit(c, statement, function) if isinstance(c, ast.AST) else c for c in child
                ]
            elif isinstance(child, ast.AST) and name not in ("annotation", "returns"):
                setattr(node, name, visit(child, statement, function, name == "func"))
        is_number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
        is_read = isinstance(node, _TAPPED) and isinstance(
            getattr(node, "ctx", ast.Load()), ast.Load
        )
        if not function or is_called or not (is_number or is_read):
            return node
        taps.sites.append(Site(unchanged[node], statement, file, function))  # type: ignore[arg-type]
        tap = ast.Attribute(ast.Constant(_MARK), "tap", ast.Load())
        return ast.copy_location(ast.Call(tap, [ast.Constant(len(taps.sites) - 1), node], []), node)

    changed = ast.fix_missing_locations(visit(changed, None, ""))
    old, new = (_codes(compile(t, file, "exec", dont_inherit=True)) for t in (tree, changed))
    pairs = list(zip(old, new, strict=True))
    for function in functions:
        # A notebook compiles a cell in pieces, which can change the bytecode but not the rest.
        code = function.__code__
        found = [b for a, b in pairs if a == code] or [b for a, b in pairs if _key(a) == _key(code)]
        if len(found) == 1:
            function.__code__ = _with_taps(found[0], taps)


def _codes(code: CodeType) -> list[CodeType]:
    return [
        code,
        *(c for inner in code.co_consts if isinstance(inner, CodeType) for c in _codes(inner)),
    ]


def _key(code: CodeType) -> tuple[Any, ...]:
    constants = [value for value in code.co_consts if not isinstance(value, CodeType)]
    return code.co_name, code.co_firstlineno, code.co_names, code.co_varnames, constants


def _with_taps(code: CodeType, taps: Taps) -> CodeType:
    constants = (
        _with_taps(value, taps)
        if isinstance(value, CodeType)
        else taps
        if value == _MARK
        else value
        for value in code.co_consts
    )
    return code.replace(co_consts=tuple(constants))
