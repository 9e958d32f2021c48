"""Taking out of a class what no exercise is about, such as declarations and the cache."""

import re
import textwrap

_BODY = r"((?:\1    .*\n)+)"  # the lines that are indented below group 1
_KEPT_BRANCHES = (
    rf"^( +)if (?:cache is None|isinstance\(rows, slice\)):\n{_BODY}\1else:.*\n{_BODY}",
    rf"^( +)if (?:self\.bias is not None|not self\.weight\.frozen|not is_blockwise.*):.*\n{_BODY}",
    rf"^( +)if is_remembering\(\):.*\n{_BODY}",
)
_DROPPED = (
    rf"^( +)if (?:cache is not None|self\.norm is not None|isinstance\(start, np).*\n{_BODY}",
    rf"^( +)if is_built_in\(heads\).*\n{_BODY}",
    r"^    (scratch_names = \(.routing.|routing: Routing|usage: Array \| None = None).*\n",
    r"^(    (mixes|handles|runs_once|padding_id) = .*\n)+\n",
    r"^ +(mark_(forward|loss)\(|hide: Array \| None$|self\.is_rotary = ).*\n",
    r"^ +self\.norm: Layer \| None = None.*\n",
    r"^ +(where = \{\}|start = None if cache ).*\n",
    r",\s+(\*, )?(cache: Cache|start: int) \| None = None",
    r", \*\*(where|given\(\w+=\w+\))",
    r"bias: bool = True, | if bias else None",
)


def simplified(source: str) -> str:
    for pattern in _KEPT_BRANCHES:
        source = re.sub(pattern, _without_its_if, source, flags=re.MULTILINE)
    for pattern in _DROPPED:
        source = re.sub(pattern, "", source, flags=re.MULTILINE)
    source = re.sub(r"(?m)^(    \w+): Array(?=  #)", r"\1: np.ndarray", source)  # in a dataclass
    return re.sub(r"wanted\((\w+), cache\)", r"\1", source)


def _without_its_if(found: re.Match[str]) -> str:
    return textwrap.indent(textwrap.dedent(found[2]), found[1])
