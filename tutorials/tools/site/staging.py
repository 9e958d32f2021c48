"""From the Markdown that GitHub shows to the Markdown that Sphinx wants."""

import posixpath
import re
import shutil
from pathlib import Path

from tutorials.tools.github_math import INLINE
from tutorials.tools.pages import COURSE, LOCAL_LINK, Block, chapters, parse
from tutorials.tools.site import live
from tutorials.tools.site.editions import RENAMED, ROOT, Edition
from tutorials.tools.site.side_by_side import side_by_side
from tutorials.tools.site.slides.deck import deck
from tutorials.tools.site.slides.outline import outline

_WAY_ON = re.compile(r"(?m)^(?=.*\[(Contents|目录)\]\()(?:\[[^\]]*\]\([^)]*\)(?: · )?)+\n")
_GAP = re.compile(r"(?<=[，。、：；？（）]) (?=\$`)")  # which only GitHub needs, before a formula
# A line must not begin with a full stop. After a formula browsers allow it, unless both are held
# together, and a phone has room to do that for a short one.
_WITH_ITS_STOP = re.compile(r"\$`[^`]{1,45}`\$[，。、：；？）]+")
_LISTS_OF_EXERCISES = ("docs/exercises.md", "docs/syllabus.md")


def stage(folder: Path, wheel: str, address: str, edition: Edition) -> None:
    """Write each page, and a page for each source file that one links to."""
    docs = re.findall(r"\]\((docs/[\w-]+)\.md\)", (ROOT / "README.md").read_text(encoding="utf-8"))
    docs += sorted(f"docs/{page.stem}" for page in ROOT.glob("docs/*.md"))
    docs += ["CHANGELOG", "CONTRIBUTING"]
    waiting = [*RENAMED, *(f"{name}.md" for name in docs)]
    waiting += [f"tutorials/{chapter.name}" for chapter in chapters()]
    shutil.copytree(COURSE / "images", folder / "tutorials" / "images")
    t = edition.say
    for path in waiting:  # which grows, as links are found
        if (file := folder / edition.staged(path)).exists():
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        page, text = edition.page(path)
        if not path.endswith(".md"):
            language = "python" if path.endswith(".py") else "text"
            heading = f"---\norphan: true\nnosearch: true\n---\n# `{path}`"
            if path.startswith("tutorials/one_file/"):
                shutil.copy(ROOT / path, file.with_suffix(""))
                label = t("Download this file")
                link = f"{{download}}`{label} <{file.stem}>`"
                text = f"{heading}\n\n{link}\n\n{side_by_side(text)}"
            else:
                text = f"{heading}\n\n`````{language}\n{text}`````\n"
        else:
            here = posixpath.dirname(edition.staged(page))
            pieces = parse(live.with_wheel(text, (address or live.SOME_SITE) + wheel))
            if ROOT / path in chapters():
                pieces = live.with_cells(pieces, t)
            pieces = [live.with_exercises(p, t, path in _LISTS_OF_EXERCISES) for p in pieces]
            text = "".join(_piece(piece, page, here, waiting, edition) for piece in pieces)
            text = text.replace("\n", f"\n\n{_below_the_title(path, wheel, edition)}\n", 1)
        if path == "tutorials/README.md":
            text += _parts_of_the_course(edition.page(path)[1])
            overview = t("Install, and overview") + " </docs/overview>"
            text += _contents(
                t("The manual"),
                [overview, "/slides/index", *(f"/{n}" for n in dict.fromkeys(docs))],
            )
        file.write_text(text, encoding="utf-8")
    _stage_slides(folder / "slides", edition)


def _parts_of_the_course(readme: str) -> str:
    """A list of contents for each "###" heading that has a table of chapters under it."""
    contents = ""
    for caption, body in re.findall(r"(?ms)^### (.*?)$(.*?)(?=^#|\Z)", readme):
        if stems := re.findall(r"(?m)^\| \d+ \| \[.*\]\((\d\d-[\w-]+)\.md\)", body):
            contents += _contents(caption, stems)
    return contents


def _stage_slides(folder: Path, edition: Edition) -> None:
    t = edition.say
    folder.mkdir()
    about = t(
        "Each deck is made from its chapter. <a {0}>slides.zip</a> has them all, for use offline. "
        "See <a {1}>how to present and print them</a>."
    ).format(
        f'download href="../{edition.top}slides/slides.zip"', 'href="../docs/website.html#slides"'
    )
    index = f"# {t('Slides')}\n\n{about}\n\n"
    for chapter in chapters():
        page, text = edition.page(f"tutorials/{chapter.name}")
        sections = outline(text)
        pieces = (_piece(each, page, "slides", [], edition) for each in parse(deck(sections, t)))
        (folder / chapter.name).write_text("".join(pieces), encoding="utf-8")
        number, title = sections[0].headings[0].split(" ", 1)
        index += f"{number} [{title}]({chapter.name})\n"
    (folder / "index.md").write_text(index, encoding="utf-8")


def _piece(piece: str | Block, page: str, here: str, waiting: list[str], edition: Edition) -> str:
    """`page` is where the piece comes from, and `here` the folder in which it is staged."""

    def path_of(link: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))

    def switch(link: re.Match[str]) -> str:
        """A twin's link to its original, or an English page's to a twin, changes the language."""
        path = path_of(link[2])
        is_back = path != page and path == edition.original(page)
        if not is_back and (edition.twins or edition.original(path) == path):
            return link[0]
        target = posixpath.relpath((edition.top or "zh/") + edition.staged(path), here)
        kind = ' class="language"' * is_back
        return f'<a{kind} href="{target.removesuffix(".md")}.html">{link[1]}</a>'

    def relink(link: re.Match[str]) -> str:
        if not link[0].endswith(".png"):
            waiting.append(edition.original(path_of(link[0])))
        return posixpath.relpath(edition.staged(path_of(link[0])), here)

    if isinstance(piece, str):
        piece = _WITH_ITS_STOP.sub(r'<span class="together">\g<0></span>', _GAP.sub("", piece))
        piece = _WAY_ON.sub("", piece)
        piece = re.sub(r"\[([^\]]*)\]\(([^)#\s]+\.md)\)", switch, piece)
        return INLINE.sub(r"{math}`\1`", LOCAL_LINK.sub(relink, piece))
    language = "output" if "output" in piece.flags else piece.language
    return str(Block("{math}" if language == "math" else language, piece.body))


def _contents(caption: str, pages: list[str]) -> str:
    return "\n" + str(
        Block("{toctree}", "\n".join([":hidden:", f":caption: {caption}", *pages, ""]))
    )


def _below_the_title(path: str, wheel: str, edition: Edition) -> str:
    t = edition.say
    if ROOT / path in chapters():
        return _downloads(Path(path).stem, wheel, edition)
    opener = '<p class="exercises"><a class="exercise" href="../{}.html"><b>{}</b></a></p>'
    return {
        "tutorials/README.md": '<p id="way-back" class="route"></p>',
        "docs/exercises.md": opener.format("practice", t("Do the exercises here, in your browser")),
        "docs/explorer.md": opener.format("explorer", t("Open the explorer")),
    }.get(path, "")


def _downloads(chapter: str, wheel: str, edition: Edition) -> str:
    t = edition.say
    notebook = t(
        "<a {0}>Its notebook</a>, and <a {1}>numformer's wheel</a> to put beside it"
    ).format(
        f'download href="../notebooks/{chapter}.ipynb"', f'download href="../{edition.top}{wheel}"'
    )
    label = t("Its exercises")
    exercises = [f'<a href="#exercises">{label}</a>'] if live.exercises_of(chapter) else []
    label = t("Its slides")
    slides = f'<a href="../slides/{chapter}.html">{label}</a>'
    links = " · ".join([*exercises, slides, notebook])
    return f'<p class="downloads" data-chapter="{chapter}">{links}</p>'
