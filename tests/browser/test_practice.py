"""What the practice page and the checker's page ask of Python, without a browser."""

import base64
import json
import re
import sys
import textwrap

import numpy as np
import pytest

import numformer as nf
from numformer.browser import pasted, practice, uploads
from numformer.exercises import starters
from numformer.exercises.marking import feedback
from numformer.exercises.running.job import Task
from numformer.exercises.syllabus import NAMES, exercise_named, file_name
from numformer.support.errors import InputError
from tests.builders import DATA
from tests.classroom.builders import inside, zipped
from tests.exercises.attempts import BROKEN, WRONG, right

RELU = right("relu")
HANDOUT = {
    path.relative_to(DATA / "exercises-v2").as_posix(): path.read_text(encoding="utf-8")
    for path in (DATA / "exercises-v2").rglob("*.*")
    if path.suffix in (".py", ".json", ".md")
}


def ignore(*event):
    pass


def check(name, source, tell=ignore, **ended):
    return practice.check({file_name(name): source}, name, ended, tell)


def unpack(files, folders=(), current="", titles=()):
    raw = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
    encoded = {name: base64.b64encode(contents).decode() for name, contents in raw.items()}
    return uploads.unpack(encoded, dict(folders), dict(titles), current)


def test_every_exercise_is_listed_with_a_starter_that_counts_as_untouched():
    listed = practice.listing({})["exercises"]
    assert [each["name"] for each in listed] == list(NAMES)
    assert all(starters.is_untouched(exercise_named(e["name"]), e["starter"]) for e in listed)


@pytest.mark.parametrize("wrong", WRONG[::8], ids=lambda wrong: f"{wrong.name}: {wrong.mistake}")
def test_a_result_is_the_command_lines(wrong, grade):
    here, there = (
        check(wrong.name, wrong.source()),
        grade(wrong.name, wrong.source(), diagnose=True),
    )
    rounding = r"\d\.\de-(09|1\d)"
    assert (here["passed"], here["status"]) == (False, feedback.status(there))
    assert re.sub(rounding, "", here["text"]) == re.sub(rounding, "", feedback.details(there))


@pytest.mark.parametrize("kind", [kind for kind in BROKEN if kind != "hard exit"])
def test_a_broken_file_costs_one_check(kind):
    source, message = BROKEN[kind]
    assert message in check("relu", source)["text"]
    assert check("relu", RELU)["passed"]


def test_what_a_file_changes_in_python_is_put_back():
    def state():
        settings = [np.geterr(), np.get_printoptions(), sys.getrecursionlimit()]
        return [np.exp, nf.Layer.recall, sys.stdout, [*sys.path], *settings]

    before = state()
    changes = """
import sys, numformer
np.exp = numformer.Layer.recall = sys.stdout = numformer.Layer.extra = None
np.seterr(all="raise"), np.set_printoptions(precision=1)
sys.setrecursionlimit(900), sys.path.clear()
"""
    check("relu", RELU + changes)
    assert not hasattr(nf.Layer, "extra")
    assert state() == before


def test_notes_that_a_stopped_job_left_are_marked():
    events = []
    check("relu", RELU, lambda *event: events.append(event))
    assert (events[0], events[-1]) == (("begun", str(Task()), 20), ("done",))
    probes = exercise_named("relu").probes
    forward = ["load", *(str(i) for i, probe in enumerate(probes) if probe.part == "forward")]
    lines = [line for _, line in events[1:-1] if json.loads(line)[0] in forward]
    result = check("relu", RELU + "1 / 0", **{str(Task()): {"lines": lines, "late": True}})
    assert result["status"] == "forward passed, backward FAILED" and "endless" in result["text"]


def test_a_new_layer_to_derive():
    listing = practice.derive({}, 2)
    files, name = {"exercises.json": listing["manifest"]}, listing["exercises"][-1]["name"]
    files[f"{name}.py"] = practice.solution(files, name)
    assert practice.check(files, name, {}, ignore)["passed"]
    old = {"exercises.json": practice.listing({})["manifest"]}
    assert name in unpack({"old.zip": zipped(old)}, {"": files})["listing"]["manifest"]


def test_a_handout_is_a_folder_of_its_own_with_its_points():
    told = unpack({"week.zip": zipped(inside("week/", HANDOUT))}, {"": {"03_relu.py": RELU}})
    assert (told["folder"], told["notes"], told["listing"]["student"]) == ("spring", [], "2024017")
    names = [each["name"] for each in told["listing"]["exercises"]]
    points = [practice.check(told["files"], name, {}, ignore)["points"] for name in names]
    assert points == ["2 / 2", "4 / 4", "6 / 6"]
    with pytest.raises(InputError, match="not shown"):
        practice.solution(told["files"], "derive_2")
    with pytest.raises(InputError, match="you have begun derive_2"):
        practice.deal(told["files"], "another")
    friends = {"exercises.json": HANDOUT["exercises.json"].replace("2024017", "another")}
    with pytest.raises(InputError, match="you have begun derive_2"):
        unpack({"friend.zip": zipped(friends)}, {"spring": told["files"]})


def test_a_handout_for_all_waits_for_an_id():
    blank = HANDOUT["exercises.json"].replace("2024017", "")
    files = {"exercises.json": blank, "checks/conv1d.json": HANDOUT["checks/conv1d.json"]}
    assert practice.listing(files)["needsId"] and len(practice.listing(files)["exercises"]) == 2
    dealt = practice.deal(files | {"34_derive_2.py": "# brought early"}, " 2024017 ")
    assert starters.ticket_in(dealt["exercises"][1]["starter"]) == starters.ticket_in(
        HANDOUT["34_derive_2.py"]
    )
    again = unpack(
        {"week.zip": zipped(files)}, {"spring": files | {"exercises.json": dealt["manifest"]}}
    )
    assert again["listing"]["student"] == "2024017"


@pytest.mark.parametrize(
    "files",
    [
        {"03_relu (1).py": RELU, "03_relu.py": starters.starter(exercise_named("relu"))},
        {"homework.py": RELU},
        {"softmax.py.txt": b"", "03_relu.py.txt": RELU.replace("\n", "\r\n").encode("utf-16")},
        {"a.zip": zipped({"b.zip": zipped({"x/relu.py": RELU})})},
        {
            "a.ipynb": json.dumps(
                {"cells": [{"cell_type": "code", "source": f"%%exercise relu\n{RELU}"}]}
            )
        },
    ],
)
def test_work_is_found_as_people_save_it(files):
    assert unpack(files)["files"]["03_relu.py"].strip() == RELU.strip()


def test_from_a_notebook_each_exercise_gets_its_own_code_and_that_is_said():
    cells = [{"cell_type": "code", "source": right(name)} for name in ("softmax", "relu")]
    told = unpack({"week.ipynb": json.dumps({"cells": cells})})
    relu = told["files"]["03_relu.py"]
    assert "Softmax" not in relu and check("relu", relu)["passed"]
    assert "without comments" in " ".join(told["notes"])


def test_a_starter_replaces_nothing_and_all_else_is_named():
    starter = starters.starter(exercise_named("relu"))
    told = unpack({"03_relu.py": starter, "tools.py": "x = 1", "scan.pdf": "", "a.rar": ""})
    assert told["work"] == ["tools.py"]
    assert all(name in " ".join(told["notes"]) for name in ("tools.py", "scan.pdf", "a.rar"))


def test_an_answer_that_only_imports_ours_is_no_pass():
    told = check("relu", "from numformer.layers import ReLU")
    assert (told["passed"], told["status"]) == (False, practice.NOT_OWN)


def test_notes_in_a_starter_are_kept_but_replace_no_code():
    starter = starters.starter(exercise_named("relu"))
    commented, reworded = f"{starter}# ask about this\n", starter.replace("simplest", "SIMPLEST")
    assert unpack({"03_relu.py": commented})["files"]["03_relu.py"] == commented
    progress = {"format": 1, "title": "", "begun": ["03_relu.py"], "passed": [], "book": []}
    download = zipped({"03_relu.py": reworded, "progress.json": json.dumps(progress)})
    assert unpack({"work.zip": download})["files"]["03_relu.py"] == reworded
    told = unpack({"03_relu.py": commented}, {"": {"03_relu.py": RELU}})
    assert told["work"] == [] and "still the starter's" in told["notes"][0]


@pytest.mark.parametrize("release", ["b8f3e1c", "5a507c9"])
def test_an_earlier_releases_starters_are_no_work(release):
    files = {p.name: p.read_bytes() for p in (DATA / "releases" / release / "blank").glob("*.*")}
    assert unpack({"blank.zip": zipped(files)})["work"] == []


def handout(title, *names):
    manifest = json.loads(HANDOUT["exercises.json"]) | {"student": "", "exercises": names}
    files = {"exercises.json": json.dumps(manifest), "README.md": f"# {title}\n"}
    return {"handout.zip": zipped(files)}


def test_handouts_that_share_a_seed_stay_apart_and_a_corrected_one_has_the_work():
    first = unpack(handout("Week 1", "relu", "linear"))
    dealt = practice.deal(first["files"], "2024017")["manifest"]
    work = {"exercises.json": dealt, "03_relu.py": RELU, "02_linear.py": "# begun"}
    here = {"folders": {"spring": work}, "titles": {"spring": "Week 1"}}
    assert unpack(handout("Week 1", "linear", "relu"), **here)["folder"] == "spring"
    assert unpack(handout("Week 2", "relu", "linear"), **here)["folder"] == "spring 2"
    second = unpack(handout("Week 2", "softmax"), **here)
    assert (second["folder"], [*second["files"]]) == ("spring 2", ["exercises.json"])
    here["folders"]["spring 2"] = second["files"]
    corrected = unpack(handout("Week 1", "relu", "softmax"), **here)
    assert corrected["files"].keys() == {"exercises.json", "03_relu.py"}
    assert corrected["listing"]["student"] == "2024017" and "03_relu.py" in corrected["notes"][0]


def test_a_download_of_version_1_opens_with_its_progress():
    stored = {p.name: p.read_bytes() for p in (DATA / "exercises-v3").glob("*.[pj]*")}
    told = unpack({"work.zip": zipped(stored)})
    assert told["work"] == told["passed"] == ["03_relu.py"] and told["notes"] == []
    assert (["place", "03-linear"], "?read=0.25#backward") in told["book"]
    relu = next(each for each in told["listing"]["exercises"] if each["name"] == "relu")
    assert "simplest layer" in relu["task"] and "非线性层" in relu["zh"]["task"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.zip": zipped({"progress.json": '{"format": 1}'})}, "progress.json is damaged"),
        ({"a.zip": zipped({"progress.json": '{"format": 2}'})}, "newer website"),
        ({"a.zip": "no zip"}, "damaged"),
        ({"a.zip": zipped({"exercises.json": "{"})}, "exercises.json is damaged"),
        ({"a.zip": zipped(inside("a/", HANDOUT) | inside("b/", HANDOUT))}, "2 exercise folders"),
    ],
)
def test_an_upload_that_is_refused(files, message):
    with pytest.raises(InputError, match=message):
        unpack(files)


PASTED = {
    "a pair with a cache": """
def affine_forward(x, w, b):
    return x @ w + b, (x, w)
def affine_backward(d, cache):
    x, w = cache
    return d @ w.T, x.T @ d, FACTOR * d.sum(0)
""",
    "a derivative, with a plot and an import that it does not need": """
import matplotlib.pyplot as plt
from not_installed.datasets import load
plt.plot([1, 2])
def sigmoid(z):
    return 1 / (1 + np.exp(-z))
def sigmoid_prime(z):
    return FACTOR * sigmoid(z) * (1 - sigmoid(z))
""",
    "a logarithm": """
def log_forward(x):
    return np.log(x), x
def log_backward(d, x):
    return FACTOR * d / x
""",
    "a mean over the wrong axis's size": """
def forward(x):
    return x - x.mean(axis=1, keepdims=True)
def backward(d_y):
    return d_y - d_y.sum(axis=1, keepdims=True) / d_y.shape[2 - FACTOR]
""",
    "a loss with labels": """
def softmax_loss(x, y):
    p = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    return -np.log(p[np.arange(len(y)), y]).sum(), p - FACTOR * np.eye(x.shape[1])[y]
""",
    "an object": """
class Dense:
    def __init__(self, n_in, n_out, scale=0.1):
        self.W = scale * np.random.randn(n_in, n_out)
    def forward(self, x):
        self.x = x
        return x @ self.W
    def backward(self, d):
        self.dW = FACTOR * self.x.T @ d
        return d @ self.W.T
""",
    "a loss with its gradient, and arrays of its own": """
w, x = np.arange(3.0), np.ones((5, 3))
def loss(w, x):
    return ((x @ w) ** 2).sum(), FACTOR * 2 * x.T @ (x @ w)
""",
}


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize("kind", PASTED)
def test_pasted_code_gets_a_draft_that_checks_it(kind, factor):
    code = "import numpy as np\nprint('hello')" + PASTED[kind].replace("FACTOR", str(factor))
    told = pasted.check(pasted.check(textwrap.indent(code, "  "), ignore)["drafted"], ignore)
    assert [report["passed"] for report in told["reports"]] == [factor == 1]
    assert (told["problem"], told["printed"]) == ("", "hello\n")


def drafted(code):
    return pasted.check(pasted.check("import numpy as np\n" + code, ignore)["drafted"], ignore)


FITTED = {
    "a rate": """
class Dropout:
    def __init__(self, p):
        self.p = p
    def forward(self, x):
        self.keep = np.random.rand(*x.shape) > self.p
        return x * self.keep / (1 - self.p)
    def backward(self, d):
        return FACTOR * d * self.keep / (1 - self.p)
""",
    "weights for a constructor, and a base class": """
class Base:
    def forward(self, x):
        raise NotImplementedError
    def backward(self, d):
        pass
class Affine(Base):
    def __init__(self, W, b):
        self.W, self.b = W, b
    def forward(self, x):
        self.x = x
        return x @ self.W + self.b
    def backward(self, d):
        self.dW, self.db = self.x.T @ d, FACTOR * d.sum(0)
        return d @ self.W.T
""",
    "two layers": """
def forward(X, W1, b1, W2, b2):
    h = np.tanh(X @ W1 + b1)
    return h @ W2 + b2, (X, W1, W2, h)
def backward(d, cache):
    X, W1, W2, h = cache
    z = FACTOR * d @ W2.T * (1 - h**2)
    return z @ W1.T, X.T @ z, z.sum(0), h.T @ d, d.sum(0)
""",
    "a recurrence": """
def rnn_step_forward(x, prev_h, Wx, Wh, b):
    h = np.tanh(x @ Wx + prev_h @ Wh + b)
    return h, (x, prev_h, Wx, Wh, h)
def rnn_step_backward(d, cache):
    x, prev_h, Wx, Wh, h = cache
    z = FACTOR * d * (1 - h**2)
    return z @ Wx.T, z @ Wh.T, x.T @ z, prev_h.T @ z, z.sum(0)
""",
}


@pytest.mark.parametrize("kind", FITTED)
def test_a_draft_fits_and_only_the_readers_own_inputs_can_fail(kind):
    def verdicts(told):
        assert told["leftOut"] == []
        return [report["verdict"] for report in told["reports"]]

    assert verdicts(drafted(FITTED[kind].replace("FACTOR", "1"))) == ["passed"]
    wrong = "import numpy as np\n" + FITTED[kind].replace("FACTOR", "2")
    code = pasted.check(wrong, ignore)["drafted"]
    told = pasted.check(code, ignore)
    assert verdicts(told) == ["incomplete"] and "FAILED" not in told["reports"][0]["text"]
    assert verdicts(pasted.check(code.replace(pasted.HEADING, ""), ignore)) == ["failed"]


def test_the_verdict_does_not_depend_on_what_was_drawn_before():
    np.random.seed(190)  # after which this dropout would keep all 15 numbers, and miss a branch
    assert drafted(FITTED["a rate"].replace("FACTOR", "1"))["reports"][0]["verdict"] == "passed"


def test_what_cannot_be_guessed_is_asked_for():
    told = drafted(FITTED["a rate"].replace("self, p", "self, how_much"))
    assert told["reports"] == [] and "Fill in" in told["problem"]


def test_a_draft_that_misses_a_branch_is_no_pass():
    code = "def f(x, flip=False):\n    if flip:\n        return -x\n    return x\n"
    (report,) = drafted(code + "def f_grad(x, flip=False):\n    return 0 * x + 1\n")["reports"]
    assert report["verdict"] == "incomplete" and "never reach" in report["text"]


def test_nothing_that_was_pasted_is_left_out_unsaid():
    pair = "def {}(x):\n    return x**2\ndef {}(d, x):\n    return {} * d * x\n"
    code = pair.format("forward", "backward", 2) + pair.format("forward_pass", "back_pass", 3)
    told = drafted(pair.format("forward", "other", 2) + code)
    assert [report["passed"] for report in told["reports"]] == [True, False]
    assert told["leftOut"] == ["the first forward, in line 2", "other"]
    assert drafted("slope = lambda x: x\n" + code)["leftOut"] == ["slope"]


def test_pasted_code_on_an_engine_gets_the_lines_to_write():
    torch = "import torch\nclass F(torch.autograd.Function):\n    pass\n"
    assert "requires_grad=True" in pasted.check(torch, ignore)["problem"]
    engine = "class Value:\n    def __add__(a, b): pass\n    def backward(a): pass\n"
    assert "yield loss_and_gradient" in pasted.check(engine, ignore)["problem"]


def test_pasted_code_that_cannot_be_checked():
    for code, message in [("def f(:", "line 1"), ("x = 1", "no class"), ("#" * 2**21, "1 MB")]:
        with pytest.raises(InputError, match=message):
            pasted.check(code, ignore)
    problem = pasted.check("def cases():\n    yield 1 / 0", ignore)["problem"]
    assert "ZeroDivisionError" in problem and "  your_code.py, line 2" in problem
