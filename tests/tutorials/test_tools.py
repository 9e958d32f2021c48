"""The tools notice each kind of drift, and mend it."""

import re

import pytest

from tutorials.tools import __main__ as command
from tutorials.tools import diagrams, github_math, pictures
from tutorials.tools.pages import PageError, chapters, parse
from tutorials.tools.rerun import rerun, run_with_seed, same_output

DRAFT = """# 标题

```python
import matplotlib.pyplot as plt
x = 6 * 7
```

```python picture=line
print(x)
plt.plot([0, x])
```

```python source=numformer.layers.ReLU.forward,backward
```
"""


def write(folder, text):
    path = folder / "01-page.md"
    path.write_text(text, encoding="utf-8")
    return path


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.fixture
def page(tmp_path):
    path = write(tmp_path, DRAFT)
    rerun(path, write=True)
    return path


def test_refresh_fills_in_outputs_excerpts_and_pictures(page):
    assert "```text output\n42\n```" in read(page)
    assert (
        "# From numformer/layers/relu.py\nclass ReLU(Layer):\n    ...\n\n    def forward("
        in read(page)
    )
    assert "\n    def backward(" in read(page)
    assert (page.parent / "images" / "line.png").read_bytes().startswith(b"\x89PNG")
    assert rerun(page) == []


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("\n42\n", "\n43\n", "-43\n+42"),
        ("\n```text output\n42\n```\n", "", "+42"),
        ("6 * 7\n```\n", "6 * 7\n```\n\n```text output\ninvented\n```\n", "-invented"),
        ("np.maximum", "np.minimum", "np.minimum"),
        ("[0, x]", "[x, 0]", "line.png is out of date"),
    ],
)
def test_check_notices_drift_and_refresh_mends_it(page, old, new, complaint):
    drifted = read(page).replace(old, new)
    write(page.parent, drifted)
    assert complaint in "\n".join(rerun(page))
    assert read(page) == drifted
    rerun(page, write=True)
    assert rerun(page) == []


def test_a_missing_picture_is_noticed(page, tmp_path):
    (page.parent / "images" / "line.png").unlink()
    assert rerun(page) == ["images/line.png is out of date"]
    assert len(diagrams.redraw(tmp_path)) == len(diagrams.DRAWINGS)


def test_a_new_model_outdates_only_the_pictures_that_load_it(tmp_path, monkeypatch):
    before = pictures.stamp("nf.load()"), pictures.stamp("x = 1")
    monkeypatch.setattr(pictures, "PACKAGED_MODEL", write(tmp_path, "other weights"))
    assert pictures.stamp("nf.load()") != before[0]
    assert pictures.stamp("x = 1") == before[1]


def test_a_failing_block_names_its_line_and_leaves_the_page(tmp_path, capsys):
    text = "```python\nprint(1)\n```\n\n```python\nx = 1\nassert x == 2\n```\n"
    path = write(tmp_path, text)
    with pytest.raises(AssertionError) as caught:
        rerun(path, write=True)
    assert (caught.traceback[-1].path, caught.traceback[-1].lineno + 1) == ("block 2", 2)
    assert "block 2, which failed, begins at line 6" in capsys.readouterr().err
    assert read(path) == text


@pytest.mark.parametrize("needed", ["a_module", "owner/model", "./folder/file.txt"])
def test_a_block_whose_needs_are_absent_keeps_its_output(tmp_path, monkeypatch, needed):
    path = write(tmp_path, DRAFT.replace("picture=line", f"picture=line requires={needed}"))
    with monkeypatch.context() as patch:
        patch.setattr("tutorials.tools.rerun.is_here", lambda needed: True)
        assert rerun(path, write=True) == []
    recorded = read(path)
    assert re.search(f"# Needs .*{needed}\nprint", recorded) and "\n42\n" in recorded
    assert rerun(path, write=True) == [] and read(path) == recorded

    write(tmp_path, recorded.replace("6 * 7", "6 * 8"))
    output, picture = rerun(path, write=True)
    assert f"out of date, and needs {needed}" in output and "line.png" in picture


def test_output_that_varies_is_shown_and_goes_stale_with_its_code(tmp_path):
    path = write(tmp_path, "```python varies\nimport uuid\nprint(uuid.uuid4())\n```\n")
    assert rerun(path) and not rerun(path, write=True)
    assert "```text output from=" in read(path) and rerun(path) == []
    write(tmp_path, read(path).replace("uuid4", "uuid1"))
    assert "is out of date" in rerun(path)[0]


def test_a_claim_that_holds_on_one_seed_only_is_found_out(tmp_path, monkeypatch, capsys):
    path = write(tmp_path, "```python\nSEED = 0\nprint(10 + SEED)\nassert SEED < 2\n```\n")
    monkeypatch.setattr(command, "chapters", lambda: [path])
    assert command.main(["seeds"]) == 1
    printed = capsys.readouterr()
    assert "SEED = 1\n11\n" in printed.out and "AssertionError" in printed.err
    with pytest.raises(PageError, match="SEED = 0"):
        run_with_seed(write(tmp_path, DRAFT), 1)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python pictuer=x\n```\n", "pictuer"),
        ("```python\nx = 1\n", "never closed"),
        ("- item\n  ```python\n  x = 1\n  ```\n", "indented"),
        ("Prose.\n\n```text output\n1\n```\n", "follows no code"),
        ("```python source=numformer.layers.Gone\n```\n", "cannot find"),
        ("```python picture=x\npass\n```\n", "drew 0"),
        ("```python\nimport matplotlib.pyplot as plt\nplt.figure()\n```\n", "drew 1"),
    ],
)
def test_a_malformed_page_is_refused(tmp_path, text, complaint):
    with pytest.raises(PageError, match=complaint):
        rerun(write(tmp_path, text))


def test_parsing_loses_nothing():
    for chapter in chapters():
        assert "".join(map(str, parse(read(chapter)))) == read(chapter)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("x  3.1e-11  ok", "x  0.0e+00  ok", True),
        ("[-0.  1.]", "[0. 1.]", True),
        ("-0.00", "0.00", True),
        ("x  3.1e-11", "x  3.1e-04", False),
        ("4.4e-01", "4.5e-01", False),
        ("-0.01", "0.01", False),
        ("0.25", "0.26", False),
        ("1 2", "12", False),
        ("a\nb", "a", False),
    ],
)
def test_only_rounding_noise_is_overlooked(one, other, same):
    assert same_output(one, other) is same


@pytest.mark.parametrize(
    "text",
    [
        "Plain $x_i$ dollars.",
        "$$x$$",
        "Split $`a +\nb`$ over lines.",
        "The $`n`$th, touching a letter.",
        "A dash-$`x`$ before it.",
        "## In a heading $`x`$",
        "[in a link $`x`$](a.md)",
        "| $`|x|`$ |",
        "$`a < b`$",
        r"$`\operatorname{softmax}(x)`$",
        r"$`\text{d_model}`$",
        r"$`\frac{a}{b`$",
        "```math\na \\\\ b\n```\n",
        "<details>\n\n```math\nx\n```\n\n</details>\n",
    ],
)
def test_maths_that_github_breaks_is_refused(text):
    assert github_math.problems(text)


def test_good_maths_is_accepted():
    text = (
        "<details>\n`$HOME`\n</details>\n\nSo $`[i = j]`$ and ($`x_i \\lt \\{y\\}`$).\n\n"
        "```math\n\\begin{aligned} a \\\\ b \\end{aligned}\n```\n"
    )
    assert github_math.problems(text) == []


def test_the_command_fails_until_the_page_is_refreshed(tmp_path, monkeypatch, capsys):
    path = write(tmp_path, "```python\nprint(1)\n```\n")
    monkeypatch.setattr(command, "chapters", lambda: [path])
    assert [command.main([verb, "1"]) for verb in ("check", "refresh", "check")] == [1, 0, 0]
    write(tmp_path, "```python\n1 / 0\n```\n")
    assert command.main(["refresh", "1"]) == 1
    with pytest.raises(SystemExit):
        command.main(["check", "18"])
    errors = capsys.readouterr().err
    assert "ZeroDivisionError" in errors
    assert "there is no chapter 18" in errors
