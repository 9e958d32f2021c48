"""Every passage of a page as plain text, with an id to land on. scripts/search.js reads them."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from docutils import nodes

PLAIN = "plain"  # the attribute in which a formula's node keeps its text
_ACCENTS = {"ˉ": "\u0304", "‾": "\u0304", "^": "\u0302"}


def sections_of(tree: nodes.document, page: str) -> Iterator[dict[str, Any]]:
    sections: dict[nodes.Element, list[list[str]]] = {s: [] for s in tree.findall(nodes.section)}
    for number, node in enumerate(tree.findall(_is_a_passage)):
        section = next(each for each in _ancestors(node) if each in sections)
        node["ids"].insert(0, f"p{number}")
        kind = "code" if isinstance(node, nodes.literal_block) else "prose"
        bold = " ".join(map(_text, node.findall(nodes.strong)))
        sections[section].append([node["ids"][0], _text(node), kind, bold])
    headings = [_text(section[0]) for section in sections]
    for (section, passages), heading in zip(sections.items(), headings, strict=True):
        about = {"page": page, "title": headings[0], "id": section["ids"][0], "heading": heading}
        yield about | {"passages": passages}


def plain(html: str) -> str:
    """A formula that KaTeX has set, in one line of readable text."""
    mathml = re.search(r"<semantics>(.*?)<annotation", html, re.DOTALL)
    return _written(ElementTree.fromstring(mathml[1])) if mathml else ""


def _written(element: ElementTree.Element) -> str:
    parts = [_written(child) for child in element]
    held = [f"({part})" if len(part) > 2 and not part.isalnum() else part for part in parts]
    match element.tag:
        case "msqrt":
            return "√" + "".join(held)
        case "mfrac":
            return "/".join(held)
        case "msub" | "msup" | "msubsup":
            signs = "^" if element.tag == "msup" else "_^"
            return parts[0] + "".join(map(str.__add__, signs, held[1:]))
        case "mover":
            return parts[0] + _ACCENTS.get(parts[1], "")
    return (element.text or "") + "".join(parts)


def _is_a_passage(node: nodes.Node) -> bool:
    """A table's row is one passage. Outputs are mostly numbers, and are left out."""
    if isinstance(node, nodes.paragraph):
        return not isinstance(node.parent, nodes.entry) and bool(_text(node))
    is_code = isinstance(node, nodes.literal_block) and node.get("language") != "output"
    return is_code or isinstance(node, nodes.row)


def _ancestors(node: nodes.Node) -> Iterator[nodes.Element]:
    while (node := node.parent) is not None:
        yield node


def _text(node: nodes.Node) -> str:
    def pieces(node: nodes.Node) -> str:
        if isinstance(node, nodes.Text):
            return node.astext()
        if isinstance(node, nodes.raw):
            return node.get(PLAIN, "")
        return (" · " if isinstance(node, nodes.row) else "").join(map(pieces, node.children))

    return " ".join(pieces(node).split())
