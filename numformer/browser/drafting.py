"""A first `cases()` for pasted code, from its names alone. The reader sees it before it runs."""

import ast
import re
from collections.abc import Iterator

from numformer.gradcheck.replay import names
from numformer.support.errors import InputError

HEADING = '"""A draft: each input is a guess. Correct them, and then delete this line."""'
BLANK = "...,  # fill this in"
_FORWARD = "forward|fwd|fprop"
_BACKWARD = "(backward|backprop|back|bwd|bprop|gradient|grad|derivative|deriv|prime|jacobian)s?"
_ROWS, _WIDTH, _OUT = 3, 5, 4
# What to give a parameter, by the first pattern that its whole name fits.
_SETTINGS = {
    r"p|\w*(rate|ratio|prob|drop\w*|slope)|lr|alpha|reg|lam\w*|momentum|temperature|tau": "0.3",
    r"eps(ilon)?": "1e-5",
    r"(is_)?train(ing)?": "True",
    r"(\w+_)?(in|input)s?(_\w+)?|nin|d|dim|d_model|(n|num)_features|size|width": str(_WIDTH),
    r"(\w+_)?(out|output|hidden|neuron|unit|classe)s?(_\w+)?|nout|d_ff": str(_OUT),
}
Functions = dict[str, ast.FunctionDef]


def draft(tree: ast.Module) -> str:
    """A line for each class with a backward pass, and for each function with its gradient."""
    tops = (node for top in tree.body if isinstance(top, ast.Assign) for node in ast.walk(top))
    known = {n.id for n in tops if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    functions, cases = _functions(tree.body), []
    classes: dict[str, Functions] = {}
    for cls in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        bases = [classes.get(ast.unparse(base), {}) for base in reversed(cls.bases)]
        methods = {name: f for each in [*bases, _functions(cls.body)] for name, f in each.items()}
        classes[cls.name] = methods
        forward = _written(methods, f"{_FORWARD}|__call__")
        backward = _written(methods, "back|bprop") or _written(methods, "^(grad|deriv|prime)")
        if forward and backward:
            given = _required(methods["__init__"])[1:] if "__init__" in methods else []
            made = [f"    {name}={_setting(name) or _weight(name) or BLANK}" for name in given]
            made = [f"{cls.name}(", *made, "),"] if made else [f"{cls.name}(),"]
            passes = forward.name, backward.name
            told = [] if passes == ("forward", "backward") else [f"{{'methods': {passes}}},"]
            cases.append([*made, *_inputs(forward, 1, known), *told])
    for name, function in functions.items():
        twins = [other for other in functions if _is_gradient_of(name, other)]
        cases += [[f"{name},", f"{twin},", *_inputs(function, 0, known)] for twin in twins]
    if not cases:  # then each may return a loss together with its gradients
        cases = [[f"{n},", *_inputs(f, 0, known)] for n, f in functions.items() if _required(f)]
    if not cases:
        raise InputError(
            "there is no class with forward and backward here, and no function. Say what to check, "
            "as in `def cases(): yield net.loss, x, y`"
        )
    lines = [HEADING, "import numpy as np", "", "rng = np.random.default_rng(0)"]
    for case in cases:
        lines += ["yield (", *(f"    {item}" for item in case), ")"]
    return "def cases():\n" + "".join(f"    {line}".rstrip() + "\n" for line in lines)


def _written(methods: Functions, pattern: str) -> ast.FunctionDef | None:
    """The first method of such a name, unless it is a placeholder in a base class."""
    for function in (function for name, function in methods.items() if re.search(pattern, name)):
        last = function.body[-1]
        is_text = isinstance(last, ast.Expr) and isinstance(last.value, ast.Constant)
        if not (is_text or isinstance(last, ast.Pass | ast.Raise)):
            return function
    return None


def _is_gradient_of(name: str, other: str) -> bool:
    stem = re.sub(f"(?i){_FORWARD}|_", "", name)
    stems = stem, re.sub("(?i)loss|cost", "", stem)
    return other != name and re.sub(f"(?i)^d_|^d(?={stem})|{_BACKWARD}|_", "", other) in stems


def _setting(name: str) -> str | None:
    return next((f"{v}," for p, v in _SETTINGS.items() if re.fullmatch(p, name, re.I)), None)


def _weight(name: str, width: int = _OUT) -> str | None:
    """The first matrix takes the input. A second one, or a recurrent one, takes its output."""
    if re.fullmatch(r"(?i)(w|weights?|theta)_?([2-9]|h|hh|aa|hy|ya)|u", name):
        return f"rng.normal(size={(_OUT, _OUT)}),"
    if re.fullmatch(r"(?i)(w|weights?|theta)_?(1|x|xh|ax)?", name):
        return f"rng.normal(size={(_WIDTH, _OUT)}),"
    is_vector = re.fullmatch(r"(?i)(b|bias|beta|g|gamma|gain)_?[\dhy]?", name)
    return f"rng.normal(size={width})," if is_vector else None


def _inputs(function: ast.FunctionDef, skipped: int, known: set[str]) -> Iterator[str]:
    """An array of the code's own if it has that name; or else what the name and its use suggest."""
    given, nodes = _required(function)[skipped:], list(ast.walk(function))
    indices = [node.slice for node in nodes if isinstance(node, ast.Subscript)]
    indexing = {getattr(e, "id", "") for index in indices for e in getattr(index, "elts", [index])}
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    rooted = [call for call in calls if re.search(r"(log\d*|sqrt)$", ast.unparse(call.func))]
    positive = {getattr(argument, "id", "") for call in rooted for argument in call.args}
    width = _OUT if any(re.match("(?i)w|theta", name) for name in given) else _WIDTH
    for place, name in enumerate(given):
        is_later = place and (
            names.is_y(name) or names.is_label(name) or "prev" in name or name == "h"
        )
        draw = "uniform(0.1, 0.9, " if name in positive else "normal("
        if name in known:
            yield f"{name},"
        elif name in indexing or re.fullmatch(r"(?i)\w*(ids|idx|indices|tokens|labels)", name):
            yield "np.array([1, 0, 1]),"
        else:
            array = f"rng.{draw}size={(_ROWS, width if is_later else _WIDTH)}),"
            yield (place and _setting(name)) or _weight(name, width) or array


def _required(function: ast.FunctionDef) -> list[str]:
    given = [each.arg for each in function.args.args]
    return given[: len(given) - len(function.args.defaults)]


def _functions(body: list[ast.stmt]) -> Functions:
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


def has_options(tree: ast.Module) -> bool:
    """A default such as `axis=-1` or `reduction="mean"` leaves other cases untried."""
    defaults = (d for node in ast.walk(tree) if type(node) is ast.arguments for d in node.defaults)
    return any(type(getattr(default, "value", None)) is not float for default in defaults)


def left_out(tree: ast.Module) -> list[str]:
    """The functions, classes and second backward methods that `cases()` never gets to."""
    kinds = ast.FunctionDef | ast.ClassDef
    defined = [node for node in tree.body if isinstance(node, kinds)]
    latest: dict[str, ast.stmt] = {node.name: node for node in defined}
    latest |= {t.id: n for n in tree.body for t in getattr(n, "targets", []) if type(t) is ast.Name}
    reached, waiting = {"cases"}, [latest["cases"]]
    while waiting:
        words = {
            getattr(n, k, None) for n in ast.walk(waiting.pop()) for k in ("id", "attr", "value")
        }
        new = {word for word in words if isinstance(word, str)} - reached
        reached |= new
        waiting += [latest[name] for name in new if name in latest]
    lambdas = [n for n, node in latest.items() if type(getattr(node, "value", 0)) is ast.Lambda]
    found = [name for name in lambdas if name not in reached]
    for node in defined:
        backwards = [name for name in _functions(node.body) if re.search("back|bprop", name)]
        if latest[node.name] is not node:
            found.append(f"the first {node.name}, in line {node.lineno}")
        elif node.name not in reached:
            found.append(node.name)
        elif backwards[1:]:
            found += [
                f"{node.name}.{name}" for name in backwards if name not in {*reached, "backward"}
            ]
    return found
