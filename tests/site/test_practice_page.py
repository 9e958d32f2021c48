"""The exercises and the checker, in a browser."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from numformer.exercises import starters
from numformer.exercises.marking import feedback
from numformer.exercises.syllabus import NAMES, exercise_named
from tests.builders import DATA
from tests.classroom.builders import USING_A_HELPER, course_file, dealt, mark, totals, zipped
from tests.exercises.attempts import RIGHT, WRONG, right
from tests.site.conftest import PHONE

pytestmark = pytest.mark.site
RELU = right("relu")


@pytest.fixture(scope="module")
def loaded(regular):
    return regular.open("practice.html")


@pytest.fixture
def page(loaded, regular):
    yield loaded
    regular.assert_all_was_well()


def enter(page, text):
    page.focus(".cm-content")
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(text)


def choose(page, name):
    page.evaluate("name => { location.hash = `exercise=${name}` }", name)
    page.wait_for_function("name => document.getElementById('name').textContent == name", arg=name)


def checked(page):
    page.keyboard.press("Control+Enter")
    page.wait_for_function("document.getElementById('check').textContent == 'Check'")
    return " ".join(page.inner_text("#result").split())


def check(page, name, text):
    choose(page, name)
    enter(page, text)
    return checked(page)


def upload(page, name, contents):
    page.evaluate("document.getElementById('message').textContent = ''")
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": contents}
    page.set_input_files("#chosen", file)
    page.wait_for_function("!/^Reading|^$/.test(document.getElementById('message').textContent)")
    return page.inner_text("#message")


def download(page):
    with page.expect_download() as event:
        page.click("#download")
    return event.value.suggested_filename, Path(event.value.path()).read_bytes()


def test_every_exercise_can_be_passed(page):
    for name in NAMES:
        answer = right(name) if name in RIGHT else starters.solution(exercise_named(name))
        assert check(page, name, answer).startswith("✓ passed"), name
    assert "53 of 53" in page.inner_text("#count")


def test_wrong_answers_get_the_command_lines_marks(page, grade):
    for wrong in WRONG[::5]:
        status = feedback.status(grade(wrong.name, wrong.source()))
        assert check(page, wrong.name, wrong.source()).startswith(f"✕ {status} "), wrong.mistake


def test_hints_a_diagnosis_the_solution_and_a_layer_to_derive(page):
    no_mean = next(wrong for wrong in WRONG if wrong.mistake == "no mean term")
    assert "flows back through the mean" in check(page, "layer_norm", no_mean.source())
    page.click("#hint")
    page.click("#hint")
    assert page.locator("#help h3").all_inner_texts() == ["1. The idea", "2. The shapes"]
    page.evaluate("document.getElementById('listed').open = true")
    page.click("[data-grade='2']")
    page.wait_for_url("**/*derive_2_*")
    page.click("#solution")
    enter(page, page.text_content("#ours pre"))
    assert checked(page).startswith("✓ passed") and not page.locator("#result.stale").count()
    page.keyboard.type("x")
    assert page.locator("#result.stale").count()


def test_what_a_student_prints_or_raises_stays_text(page):
    result = check(page, "relu", "print('<img src=x>')\nraise ValueError('<b>')")
    assert "<img src=x>" in result and result.startswith("✕ FAILED ValueError: <b>")


def test_code_that_does_not_end_or_ends_python(page):
    endless = "while True:\n            try: pass\n            except BaseException: pass\n        "
    result = check(page, "relu", RELU.replace("return d_y", f"{endless}return d_y"))
    assert result.startswith("✕ forward passed, backward FAILED") and "endless loop" in result
    assert "Python itself stopped" in check(page, "relu", "import os\nos._exit(0)")
    assert check(page, "relu", RELU).startswith("✓ passed")
    enter(page, "while True: pass")
    page.click("#check")
    page.click("#check:text-is('Stop')")
    page.wait_for_selector("#result:text-is('Stopped.'), #result p:text-is('Stopped.')")
    assert check(page, "relu", RELU).startswith("✓ passed")


def test_work_is_kept_handed_in_and_brought_back(visit, command):
    visitor = visit()
    page = visitor.open("practice.html#exercise=relu")
    other = visitor.open("practice.html#exercise=softmax")
    enter(page, RELU + "# Zoë 你好")
    enter(other, right("softmax"))
    other.close()
    page.fill("#student", "2024017")
    page.reload()
    page.wait_for_selector(".cm-content:has-text('Zoë 你好')")
    name, contents = download(page)
    marked, _ = mark(command, "relu = 2,softmax = 3,linear = 5", {name: contents}, "id\n2024017\n")
    assert totals(marked) == {"2024017": 5}
    zipfile.ZipFile(f"in/{name}").extractall("work")
    assert "2 of 53 passed" in command("exercises", "check", "work")[1]
    page.close()

    page = visit().open("practice.html#exercise=relu")
    enter(page, "# mine")
    page.once("dialog", lambda dialog: dialog.dismiss())
    assert "Nothing was changed" in upload(page, name, contents)
    assert page.inner_text(".cm-content") == "# mine"
    page.once("dialog", lambda dialog: dialog.accept())
    assert "Took 2 files" in upload(page, name, contents)
    assert "Zoë 你好" in page.inner_text(".cm-content")
    page.once("dialog", lambda dialog: dialog.accept())
    assert "Took 1 file" in upload(page, "relu.py", (RELU + "# à côté, déjà été").encode("cp1252"))
    assert "à côté" in page.inner_text(".cm-content")


def test_a_class_with_only_browsers(page, command):
    points = "relu = 2,derive_1 = 3,bug_hunt_1 = 4,conv1d = 6"
    own = str(DATA / "course-v2" / "conv1d.py")
    mark(command, points, {"x/a.py": ""}, own=own)  # which writes the course file
    assert command("course", "handout", "course.ini", "--out", "handout")[0] == 0
    files = {path.as_posix(): path.read_bytes() for path in Path("handout").rglob("*.*")}
    assert "depend on your id" in upload(page, "handout.zip", zipped(files))
    page.fill("#student", "ada")
    page.click("#deal")
    page.wait_for_selector("a:has-text('derive_1')", state="attached")
    assert "(3 / 3 points)" in check(page, "derive_1", dealt("derive_1", "ada"))
    assert not page.is_visible("#solution")
    assert "says no more" in check(
        page, "bug_hunt_1", dealt("bug_hunt_1", "ada", solved=False) + "x = 1"
    )
    assert "(6 / 6 points)" in check(page, "conv1d", (DATA / "exercises-v2/conv1d.py").read_text())
    page.fill("#student", "ben")
    page.click("#deal")
    page.wait_for_selector("#message:has-text('earns nothing')")
    name, contents = download(page)
    assert name == "ada.zip" and "Week 1" in page.inner_text("#folder")
    Path("in", name).write_bytes(contents)
    assert command("course", "mark", "course.ini", "in", "--out", "again")[0] == 0
    assert "ada,,9," in Path("again/marks.csv").read_text(encoding="utf-8-sig")
    page.select_option("#folder", "")
    # Earlier tests add to this page's own folder, so its count depends on which of them ran.
    page.wait_for_selector("#exercises a:has-text('softmax')", state="attached")
    assert not page.locator("#exercises a:has-text('conv1d')").count()


def handout(command, title, points):
    Path("week.ini").write_text(course_file(points, title=title))
    assert command("course", "handout", "week.ini", "--out", title)[0] == 0
    return zipped({path.name: path.read_bytes() for path in Path(title).iterdir()})


def test_a_link_from_the_book_never_changes_what_is_handed_in(visit, command):
    visitor = visit()
    page = visitor.open("practice.html")
    upload(page, "handout.zip", handout(command, "Week 1", "relu = 2,linear = 3"))
    page.fill("#student", "2024017")
    check(page, "relu", RELU)
    page.goto(f"{visitor.home}tutorials/04-softmax-and-loss.html")
    page.click("a.exercise:has-text('softmax')")
    page.wait_for_selector("#whose:has-text('not part of “Week 1”')")
    enter(page, "# on the side")
    for _ in range(2):  # there, and back at the class's own
        name, contents = download(page)
        marked, _ = mark(command, "relu = 2,linear = 3", {name: contents}, "id\n2024017\n")
        assert totals(marked) == {"2024017": 2} and "Week 1" in page.inner_text("#message")
        shutil.rmtree("out")
        choose(page, "relu")
    page.select_option("#folder", "")
    assert download(page)[0] == "my-own-practice.zip"
    page.click("#whose button:has-text('Week 1')")
    assert "1 of 2" in page.inner_text("#count")
    upload(page, "handout.zip", handout(command, "Week 2", "softmax = 2"))
    assert page.locator("#folder option").all_inner_texts() == [
        "My own practice",
        "Week 1",
        "Week 2",
    ]


def test_from_the_front_page_to_a_solved_exercise_and_into_another_browser(visit, command):
    page = visit(**PHONE).open("")
    page.tap("text=Read the book")
    page.tap("td a:has-text('Linear layers')")
    page.get_by_role("button", name="Edit").first.tap()
    page.wait_for_selector(".cm-focused")
    page.keyboard.type("# tried\n")
    page.tap("a.exercise:has-text('relu')")
    enter(page, RELU)
    page.dblclick("#check")
    page.tap("#result a:text-is('Back to chapter 3')")
    page.wait_for_selector("a.exercise:has-text('relu') .done")
    page.wait_for_function("Math.abs(exercises.getBoundingClientRect().top) < innerHeight")
    assert page.is_checked("#is-read")
    page.tap(".bar-of-site a:text-is('Practice')")
    page.wait_for_selector(".cm-content")
    upload(page, "handout.zip", handout(command, "Week 1", "relu = 2,linear = 3"))
    check(page, "relu", RELU)
    choose(page, "linear")
    page.focus(".cm-content")
    page.keyboard.press("Control+End")
    page.keyboard.type("# to do")
    name, contents = download(page)

    visitor = visit()
    page = visitor.open("practice.html#exercise=linear")
    assert "Took 2 files" in upload(page, name, contents)
    assert "1 of 2" in page.inner_text("#count") and "Week 1" in page.inner_text("#folder")
    assert page.locator("#exercises a[aria-current] [title=begun]").count()
    page.click(".bar-of-site .home")
    page.click("#way-back a:has-text('1 of 25 chapters read, 1 of 53 exercises')")
    page.wait_for_selector(".cm-content:has-text('# tried')")
    assert "✓ read · 1 of 3 solved" in page.inner_text(".sidebar-tree .current-page")


def test_a_tick_goes_when_a_helper_breaks_or_an_uploaded_claim_is_false(visit):
    page = visit().open("practice.html#exercise=relu")
    upload(page, "helpers.py", b"def on(x): return x > 0")
    assert check(page, "relu", USING_A_HELPER).startswith("✓")
    assert check(page, "softmax", right("softmax")).startswith("✓")
    choose(page, "helpers.py")
    enter(page, "def on(x): return x < 0")
    assert "1 of 53" in page.inner_text("#count")
    claim = {"format": 1, "title": "", "begun": [], "passed": ["02_linear.py"], "book": []}
    upload(page, "a.zip", zipped({"progress.json": json.dumps(claim), "02_linear.py": "x = 1"}))
    page.wait_for_selector("a[href$=linear] [title=begun]", state="attached")


def visitor_who_kept(visit, file):
    visitor, kept = visit(), json.loads(file.read_text(encoding="utf-8"))
    front = visitor.open("")
    path = front.evaluate("location.pathname")
    kept = {key.replace("/course/", path): text for key, text in kept.items()}
    front.evaluate("kept => { Object.assign(localStorage, kept) }", kept)
    return visitor


def test_a_class_that_the_last_release_kept_in_the_browser_still_opens(visit, command):
    page = visitor_who_kept(visit, DATA / "releases/5a507c9/browser.json").open("zh/practice.html")
    page.wait_for_selector("#task:has-text('任何书上')")
    page.click("#language")
    page.wait_for_selector("#count:has-text('2 of 3')")
    assert page.inner_text("#name") == "derive_1" and "Week 1" in page.inner_text("#folder")
    name, contents = download(page)
    marked, _ = mark(command, "relu = 2,derive_1 = 3,linear = 5", {name: contents}, "id\n2024017\n")
    assert totals(marked) == {"2024017": 5}
    choose(page, "softmax")
    assert page.inner_text(".cm-content") == "# my own"


def test_what_version_1_kept_in_the_browser_still_opens(visit):
    visitor = visitor_who_kept(visit, DATA / "browser-v1.json")
    page = visitor.open("practice.html")
    page.wait_for_selector(".cm-content:has-text('# kept')")
    page.wait_for_selector("#count:has-text('1 of 53')")
    assert (page.inner_text("#name"), page.input_value("#student")) == ("relu", "2024017")
    assert visitor.open("checker.html").inner_text(".cm-content") == "# pasted"


def test_pasted_code(visit):
    page = visit().open("checker.html")
    page.focus(".cm-content")
    assert "d_sum = d_y * (1 - y ** 2)" in checked(page)
    enter(page, "def cube(x):\n    return x**3\ndef cube_grad(x):\n    return 3 * x**2\n")
    assert "added a draft" in checked(page)
    assert checked(page).startswith("✓ Gradient check of cube")
    enter(
        page, "def cube(x):\n    return x**3\ndef cube_grad(x):\n    return x**2\ndef spare(): 1\n"
    )
    checked(page)
    assert "cases() does not use it: spare" in checked(page)
    assert page.locator("#result h2").get_attribute("class") == "incomplete"


def test_two_tabs_of_the_checker_stay_in_step(visit):
    visitor = visit()
    one = visitor.open("checker.html")
    other = one.context.new_page()
    other.goto(one.url)
    other.wait_for_selector(".cm-content")
    enter(one, "# mine")
    other.wait_for_selector(".cm-content:has-text('# mine')")
    enter(other, "# mine, and more")
    one.wait_for_selector(".cm-content:has-text('and more')")
    assert one.inner_text(".cm-content") == "# mine, and more"
