"""The chapters and docs as web pages, by Sphinx, from the very Markdown that GitHub shows."""

import io
import posixpath
import re
import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from pygments.lexers import TextLexer
from sphinx.application import Sphinx
from sphinx.util.console import nocolor
from sphinx.util.docutils import docutils_namespace, patch_docutils

import numformer
from numformer.text.scoring import HAN
from tutorials.tools.notebooks import write_notebook
from tutorials.tools.pages import COURSE, PageError, chapters
from tutorials.tools.site.apps import HERE, dump
from tutorials.tools.site.editions import CONTENTS, ROOT, ChineseEdition, Edition
from tutorials.tools.site.formulas import typeset
from tutorials.tools.site.search import sections_of
from tutorials.tools.site.slides.archive import write_zip
from tutorials.tools.site.staging import stage

_SIDEBAR = ("brand", "scroll-start", "navigation", "scroll-end")
# Pygments marks every name and space, which makes a page heavy. code.css colours none of these.
# And Sphinx's "pre" would keep an address in one line, however long.
_NEEDLESS = re.compile(r'<span class="(?:w|n|nn|nb|o|p|bp|fm|pre(?=">http))">([^<]*)</span>')
_SETTINGS = {
    "project": "numformer",
    "version": numformer.__version__,
    "root_doc": CONTENTS,
    "extensions": ["myst_parser", __name__],
    "myst_heading_anchors": 4,
    "highlight_language": "text",
    "smartquotes": False,  # which would make a dash of --flag
    "templates_path": [str(HERE / "templates")],
    "html_theme": "furo",
    "html_sidebars": {"**": [f"sidebar/{name}.html" for name in _SIDEBAR]},
    "html_theme_options": {"announcement": "the site's bar", "top_of_page_buttons": []},
    "html_additional_pages": {
        name: f"{name}.html" for name in ("index", "explorer", "practice", "checker", "search")
    },
    "html_favicon": str(HERE / "styles" / "icon.svg"),
    "html_copy_source": False,
    "html_show_copyright": False,
    "html_use_index": False,
    "html_math_renderer": "katex",
}


def write(work: Path, site: Path, wheel: str, address: str) -> None:
    """The English edition, and then the Chinese one, which has the same pages in its own folder."""
    english = _write_edition(work, site, wheel, address, Edition())
    _write_edition(work, site, wheel, address, ChineseEdition(english.anchors))
    shutil.copy(COURSE / "images" / "explorer.png", site / "app")
    write_zip(site)


def _write_edition(work: Path, site: Path, wheel: str, address: str, edition: Edition) -> Edition:
    sources, out = work / edition.language, site / edition.folder
    stage(sources, wheel, address, edition)
    install = address + wheel if address else posixpath.basename(wheel)

    def link(path: str) -> str:
        is_original = ROOT / path in edition.twins  # a twin's other links lead to twins
        return address + edition.folder * (not is_original) + edition.staged(path)[:-3] + ".html"

    for chapter in chapters():
        twin = edition.twins.get(chapter)
        write_notebook(twin or chapter, out / "notebooks", install, link if address else None)

    t = edition.say
    settings = _SETTINGS | {
        "language": edition.language,
        "html_title": t("The book"),
        "html_context": {"top": edition.top},
    }
    warnings, passages = io.StringIO(), []

    def set_and_index(app: Sphinx, tree: nodes.document, page: str) -> None:
        typeset(tree, work, may_break=not page.startswith("slides/"))
        if "nosearch" not in app.env.metadata[page]:
            passages.extend(sections_of(tree, page))

    nocolor()
    with patch_docutils(), docutils_namespace():
        app = Sphinx(sources, None, out, sources / ".trees", "html", settings, None, warnings)
        _teach_templates(app.builder.templates.environment, edition)
        app.env.settings["id_prefix"] = edition.id_prefix
        app.connect("doctree-read", edition.name_sections, priority=100)  # before they are listed
        app.builder.search = False  # ours leads to a passage, and Sphinx's only to its page
        app.connect("doctree-resolved", set_and_index)
        app.build()
    if warnings.getvalue():
        raise PageError(warnings.getvalue().replace(f"{sources}/", edition.folder))
    edition.write_labels(out)
    dump(out / "passages.json", passages)
    return edition


def _teach_templates(templates: Any, edition: Edition) -> None:
    """Ours get `t`. Furo's ask Sphinx for their labels, and it has no Chinese for these."""
    t, sphinx_says = edition.say, templates.globals["gettext"]
    furos = {
        "Previous": t("Previous page"),
        "Next": t("Next page"),
        "On this page": t("On this page"),
        "Back to top": t("Back to top"),
        "Skip to content": t("Skip to content"),
    }
    templates.filters["t"] = templates.globals["t"] = t
    templates.globals["gettext"] = lambda label: furos.get(label) or sphinx_says(label)


def setup(app: Sphinx) -> None:
    """As a Sphinx extension."""

    def mark_long_cells(app: Sphinx, tree: nodes.document) -> None:
        """Chinese may break anywhere, so a browser would squeeze it to one character a line."""
        for cell in tree.findall(nodes.entry):
            if len(re.findall(HAN, cell.astext())) > 3:
                cell["classes"].append("long")

    def choose_template(app: Sphinx, page: str, _: str, context: Any, tree: Any) -> str | None:
        context["body"] = _NEEDLESS.sub(r"\1", context.get("body", ""))
        return "deck.html" if re.match(r"slides/\d", page) else None

    def never(*_: Any) -> None:
        raise PageError("a formula was left over")

    app.add_lexer("output", TextLexer)  # so that the style sheet can tell it from code
    app.add_html_math_renderer("katex", (never, never), (never, never))
    app.connect("doctree-read", mark_long_cells)
    app.connect("html-page-context", choose_template)
