"""The site in each language. Both have the same pages, and a section has one id in both."""

import json
from pathlib import Path
from typing import Any

from tutorials.tools import labels
from tutorials.tools.pages import COURSE, chapters
from tutorials.tools.twins import Twin, twins

ROOT = COURSE.parent
CONTENTS = "tutorials/index"
RENAMED = {"README.md": "docs/overview.md", "tutorials/README.md": f"{CONTENTS}.md"}

Anchors = dict[str, tuple[list[str], dict[str, Any]]]  # a page's ids, and MyST's names for them


class Edition:
    language, folder, top, id_prefix = "en", "", "", ""  # `top` leads from `folder` to the site

    def __init__(self) -> None:
        self.twins: dict[Path, Twin] = {}  # by their originals
        self.anchors: Anchors = {}
        self.say = labels.sayer({})

    def page(self, path: str) -> tuple[str, str]:
        """The file that stands for this English page here, and its text."""
        return path, (ROOT / path).read_text(encoding="utf-8")

    def original(self, path: str) -> str:
        twin = next((twin for twin in twins() if twin.path == ROOT / path), None)
        return twin.original.relative_to(ROOT).as_posix() if twin else path

    def staged(self, path: str) -> str:
        """Where a file of the repository is, among the edition's sources."""
        path = self.original(path)
        return RENAMED.get(path, path) if path.endswith((".md", ".png")) else f"source/{path}.md"

    def name_sections(self, app: Any, tree: Any) -> None:
        ids = [section["ids"][0] for section in _sections(tree)]
        self.anchors[app.env.docname] = ids, _slugs(app)

    def write_labels(self, out: Path) -> None:
        pass  # the scripts have the English


class ChineseEdition(Edition):
    language, folder, top, id_prefix = "zh_CN", "zh/", "../", "zh-"

    def __init__(self, english: Anchors) -> None:
        self.twins = {twin.original: twin for twin in twins()}
        self.anchors = english
        self.say = labels.sayer(labels.chinese())

    def page(self, path: str) -> tuple[str, str]:
        if twin := self.twins.get(ROOT / path):
            return twin.path.relative_to(ROOT).as_posix(), twin.marked()
        text = super().page(path)[1]
        notice = "\n\n> 本页没有中文译文，下面是英文原文。\n"
        return path, text.replace("\n", notice, 1) if path.endswith(".md") else text

    def name_sections(self, app: Any, tree: Any) -> None:
        """So a link from an English page, the explorer or the language switch finds its place."""
        ids, slugs = self.anchors.get(app.env.docname, ([], {}))
        places: list[int | None] = [*range(len(ids))]
        for twin in self.twins.values():
            if self.staged(twin.path.relative_to(ROOT).as_posix()) == f"{app.env.docname}.md":
                places = [place for *_, place in twin.headings()]
        for section, place in zip(_sections(tree), places, strict=False):
            if place is not None:
                section["ids"].insert(0, ids[place])
        _slugs(app).update(slugs)

    def write_labels(self, out: Path) -> None:
        """Only the explorer needs its lessons, and the headings that it names as their sources."""
        headings = {
            f"Chapter {number}: {english}": f"第 {number} 章：{heading}"
            for number, chapter in enumerate(chapters(), start=1)
            for heading, english, _ in self.twins[chapter].headings()
        }
        everything, said = headings | labels.chinese(), labels.in_scripts()
        for name, kept in [("labels.js", said), ("explorer-labels.js", everything)]:
            pairs = [pair for pair in everything.items() if pair[0] in kept]
            script = f"var LABELS = new Map({json.dumps(pairs, ensure_ascii=False)});\n"
            (out / name).write_text(script, encoding="utf-8")


def _sections(tree: Any) -> list[Any]:
    """By name, so that pages can be staged where Sphinx is not installed."""
    return [node for node in tree.findall() if node.tagname == "section"]


def _slugs(app: Any) -> dict[str, Any]:
    slugs: dict[str, Any] = app.env.metadata[app.env.docname].setdefault("myst_slugs", {})
    return slugs
