"""The committed course is what its code produces today."""

import ast
import re
from importlib import import_module

import pytest

from numformer.exercises.syllabus import NAMES, exercise_named
from tutorials.tools import diagrams, github_math, reference
from tutorials.tools.excerpts import excerpt
from tutorials.tools.notebooks import FOLD, TRY_FIRST
from tutorials.tools.pages import COURSE, Block, chapters, parse
from tutorials.tools.rerun import rerun, run_with_seed

PAGES = [COURSE / "README.md", *chapters()]
QUICK = ("01", "02", "03", "04", "05", "07", "11")  # the others train
EXERCISES = {
    2: "central_differences",
    3: "linear relu feed_forward",
    4: "softmax cross_entropy",
    5: "bpe_merge embedding positions",
    6: "dropout layer_norm add_norm rms_norm",
    7: "masks attention",
    8: "multi_head rotary",
    9: "encoder_layer decoder_layer transformer swiglu",
    10: "adam",
    11: "greedy beam",
    12: "bug_hunt_1 bug_hunt_2 bug_hunt_3",
    14: "gpt_block sampling",
    15: "gelu grouped_query",
    16: "t5_bias",
    17: "lora",
    18: "answer_log_prob distillation bug_hunt_chat",
    19: "dpo_loss bug_hunt_dpo",
    20: "grpo_loss bug_hunt_grpo",
    21: "online_softmax block_backward recompute",
    22: "experts balancing bug_hunt_experts",
    23: "running_sum delta_rule bug_hunt_delta",
    24: "attribution",
    25: "unbroadcast graph_order tape",
}
PUBLIC_MODULES = [*reference.PUBLIC, "numformer.exercises.catalogue"]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
every_chapter = pytest.mark.parametrize("page", chapters(), ids=lambda page: page.stem)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    return [piece for piece in parse(read(page)) if isinstance(piece, Block)]


def links(page):
    prose = "".join(piece for piece in parse(read(page)) if isinstance(piece, str))
    return re.findall(r"\]\((?!https?:)([^)#]+)", github_math.INLINE.sub("", prose))


def private_names(code):
    """What `code` imports from numformer, or takes from one of its modules, that is not public."""
    nodes, imported = list(ast.walk(ast.parse(code))), []
    for node in nodes:
        if isinstance(node, ast.Import):
            imported += [(name.asname or name.name, name.name) for name in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported += [(n.asname or n.name, f"{node.module}.{n.name}") for n in node.names]
    modules = {alias: name for alias, name in imported if name in PUBLIC_MODULES}
    used = {name for _, name in imported if name.partition(".")[0] == "numformer"}
    for node in nodes:
        if isinstance(node, ast.Attribute) and (module := modules.get(ast.unparse(node.value))):
            used.add(f"{module}.{node.attr}")
    public = {f"{m}.{name}" for m in PUBLIC_MODULES for name in import_module(m).__all__}
    return sorted(used - public - set(PUBLIC_MODULES))


def assert_fresh(stale):
    assert not stale, "\n".join([*stale, "To mend this: python -m tutorials.tools refresh"])


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, id=p.stem, marks=[pytest.mark.slow] * (p.name[:2] not in QUICK))
        for p in chapters()
    ],
)
@pytest.mark.filterwarnings("error:the model takes the plain way")
def test_chapter_runs_and_shows_what_it_prints(page):
    assert_fresh(rerun(page, optional=False))


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in chapters() if p.name[:2] in QUICK], ids=str)
def test_claims_hold_on_another_seed(page):
    """`python -m tutorials.tools seeds` does this for the chapters that train too."""
    assert run_with_seed(page, 1)


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize("module", ["torch", "sacrebleu"])
def test_the_block_that_needs_a_library_runs(module):
    pytest.importorskip(module)
    (page,) = [page for page in chapters() if f"requires={module}" in read(page)]
    assert_fresh(rerun(page, optional=True))


@every_chapter
def test_excerpts_are_the_source(page):
    """Needs no run, so the quick tests cover the chapters that train too."""
    for block in blocks(page):
        if "source" in block.flags:
            assert block.body == excerpt(block.flags["source"])


@every_chapter
def test_chapter_uses_only_public_names(page):
    assert private_names("".join(block.body for block in blocks(page) if block.runs)) == []


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("from numformer import Linear, plots\nplots.mask", []),
        ("from numformer.text.padding import pad", ["numformer.text.padding.pad"]),
        ("from numformer.layers import sums", ["numformer.layers.sums"]),
        ("import numformer.core", ["numformer.core"]),
        ("import numformer as nf\nnf.core.walk", ["numformer.core"]),
    ],
)
def test_a_private_name_is_noticed(code, found):
    assert private_names(code) == found


@every_chapter
def test_excerpts_quote_the_classes_that_really_run(page):
    assert "source=numformer.exercises" not in read(page)


@every_chapter
def test_our_answer_to_an_exercise_is_folded_away(page):
    exercises = [exercise_named(name) for name in NAMES if not name.startswith("bug_hunt")]
    answers = {ours.__name__: exercise.name for exercise in exercises for ours in exercise.ours}
    outside, *folds = FOLD.split(read(page))
    parts = [("", outside), *zip(folds[::3], folds[1::3], strict=True)]
    for summary, text in parts + [("", after) for after in folds[2::3]]:
        shown = {n for names in re.findall(r"source=(\S+)", text) for n in re.split("[.,]", names)}
        assert {answers[name] for name in shown & set(answers)} <= set(TRY_FIRST.findall(summary))


@every_chapter
def test_chapter_links_to_a_paper_and_to_its_neighbours(page):
    assert re.search(r"\]\(https://(arxiv|aclanthology|doi)\.org/", read(page))
    place = chapters().index(page)
    assert {p.name for p in chapters()[max(0, place - 1) : place + 2]} <= {page.name, *links(page)}


def test_the_glossary_and_the_syllabus_cover_every_chapter():
    glossary = re.findall(r"(?m)^\|.*\|.*\|.*\| (\d+) \|$", read(COURSE / "README.md"))
    assert set(map(int, glossary)) == set(range(1, 26))
    syllabus = read(COURSE.parent / "docs" / "syllabus.md")
    assert [page.name for page in chapters() if page.name not in syllabus] == []
    assert [name for name in NAMES if f"`{name}`" not in syllabus] == []


def test_diagrams_are_up_to_date():
    assert_fresh(diagrams.redraw(COURSE / "images"))


@every_page
def test_github_can_render_the_maths(page):
    assert github_math.problems(read(page)) == []


@every_page
def test_links_lead_somewhere(page):
    assert [link for link in links(page) if not (COURSE / link).exists()] == []


def test_the_contents_list_every_chapter():
    listed = [link for link in links(COURSE / "README.md") if re.match(r"\d\d-", link)]
    assert listed == [page.name for page in chapters()]
    assert [int(name[:2]) for name in listed] == list(range(1, 26))


@every_chapter
def test_chapter_shows_the_pictures_that_it_draws(page):
    drawn = {f"images/{b.flags['picture']}.png" for b in blocks(page) if "picture" in b.flags}
    assert drawn
    assert drawn <= set(links(page))


def test_every_picture_is_used_and_small():
    used = {link for page in PAGES for link in links(page)}
    for picture in (COURSE / "images").iterdir():
        assert f"images/{picture.name}" in used
        assert picture.stat().st_size < 120_000, picture.name


@every_chapter
def test_chapter_ends_with_its_exercises(page):
    ending = read(page).partition("\n## Exercises\n")[2]
    wanted = EXERCISES.get(int(page.name[:2]), "").split()
    assert re.findall(r"numformer exercises check (\w+)", ending) == wanted
    assert "<summary>Answer</summary>" in ending
    assert not wanted or "(../docs/exercises.md)" in ending
