"""The explorer in a browser: it shows the library's numbers, and takes whatever is typed."""

import numpy as np
import pytest

import numformer as nf
from benchmarks import website
from numformer.browser import exploring
from numformer.explorer import write_page
from tests.site.conftest import PHONE
from tutorials.tools.site import driving

pytestmark = pytest.mark.site
ATTENTION = "decoder.layers.1.cross_attention.sublayer.heads.attention"


@pytest.fixture(scope="module")
def loaded(regular):
    page = regular.open("explorer.html")
    driving.wait_for_python(page)
    return page


@pytest.fixture
def page(loaded, regular):
    go(loaded, "")
    yield loaded
    regular.assert_all_was_well()


def go(page, place):
    page.evaluate(
        "hash => { location.hash = hash; return new Promise(r => setTimeout(r, 50)) }", place
    )
    page.wait_for_selector("main:not([aria-busy=true])")


def ask(page, source, target=""):
    page.fill("#source", source)
    page.fill("#target", target)
    page.keyboard.press("Enter")
    page.wait_for_selector("main[aria-busy=false]")


def words(page):
    return page.locator("#sentence .word:not(.loss) > :first-child").all_inner_texts()


def read_off(page, array, row, column, shape):
    """The value and the gradient that the pointer shows."""
    plot = page.locator(f"[data-array={array}] .plot").first
    box = plot.bounding_box()
    x, y = box["width"] * (column + 0.5) / shape[1], box["height"] * (row + 0.5) / shape[0]
    plot.hover(position={"x": x, "y": y})
    return [float(text.replace("−", "-")) for text in page.locator(".tip code").all_inner_texts()]


def library_pass(source, target):
    translator, loss = nf.load(), nf.CrossEntropy()
    source, target = map(translator.tokenizer.encode, (source, target))
    with nf.record(translator.model) as calls:
        logits = translator.model.forward([[*source, 2]], [[1, *target]])
        loss.forward(logits, np.array([[*target, 2]]))
        translator.model.backward(loss.backward())
    return calls


def test_the_numbers_on_the_screen_are_the_librarys(page):
    source, target = "A woman reads a book on a train.", "Eine Frau isst ein Buch."
    ask(page, source)
    assert " ".join(words(page)[:-1]).replace(" .", ".") == nf.load().translate([source])[0]
    ask(page, "A cat.")
    page.go_back()
    page.wait_for_selector("#sentence:has-text('Frau')")
    ask(page, source, target)
    calls, rng = library_pass(source, target), np.random.default_rng(0)
    softmax, linear = calls[f"{ATTENTION}.softmax"], "encoder.layers.0.feed_forward.sublayer.expand"
    weight = calls[linear].layer.weight
    for place, name, value, gradient in [
        (f"{ATTENTION}&head=3", "weights", softmax.output[0, 2], softmax.d_output[0, 2]),
        (
            f"{ATTENTION}&head=2",
            "key",
            calls[ATTENTION].inputs[1][0, 1],
            calls[ATTENTION].d_inputs[1][0, 1],
        ),
        (
            "source_input",
            "output",
            calls["source_input"].output[0],
            calls["source_input"].d_output[0],
        ),
        (linear, "weight", weight.value[:48, :48], weight.grad[:48, :48]),
    ]:
        go(page, f"source={source}&target={target}&stop={place}")
        for row, column in rng.integers(0, value.shape, (4, 2)).tolist():
            shown = read_off(page, name, row, column, value.shape)
            # Another processor's sums, in float32: to a ten-thousandth of the picture's scale.
            for number, array in zip(shown, (value, gradient), strict=True):
                assert number == pytest.approx(
                    array[row, column], abs=1e-4 * float(abs(array).max())
                )


def test_the_keyboard_walks_to_the_loss_and_back_and_down_to_a_head(page):
    page.focus("#next")
    seen = []
    while page.get_attribute("#next", "aria-disabled") == "false":
        page.keyboard.press("ArrowRight")
        seen.append(page.get_attribute(".diagram [aria-current]", "data-stop"))
    half = len(seen) // 2
    assert seen[0] == seen[-2] == "source_input" and seen[half - 1 : half + 1] == ["loss", "loss"]
    assert sorted(seen[:half]) == sorted(seen[half:-1]) and half == 15

    go(page, "stop=encoder.layers.0")
    for key in ["i", "i", "ArrowRight", "i", "i", *["ArrowRight"] * 3, "b"]:
        page.keyboard.press(key)
    assert "stop=encoder.layers.0.self_attention.sublayer.heads.attention&going=back" in page.url
    assert "d_value = transpose(weights) @ d_out" in page.inner_text(".stop .source")
    assert page.get_attribute(".derived a", "href") == "./tutorials/07-attention.html#backward"
    page.focus("[aria-label='Head 2']")
    page.keyboard.press("Enter")
    for key in ["Tab", "Tab", "Tab", "ArrowDown", "ArrowRight", "ArrowRight"]:
        page.keyboard.press(key)
    page.wait_for_selector(".tip:has-text('weights: head 2, dog, runs')")


def test_every_stop_can_be_drawn(page):
    assert len(page.evaluate(website.EVERY_STOP)) == 2 * len(exploring.walk("A").told["stops"]) - 1


def test_a_changed_word_is_reached_and_learned(page):
    page.click("[data-view=word]")
    page.wait_for_selector("text=In place of “Hund”")
    page.fill("#replacement", "Pferd")
    page.keyboard.press("Enter")
    page.wait_for_selector("text=In place of “Pferd”")
    lengths = list(map(float, page.locator(".shaded small").all_inner_texts()))
    assert np.argmax(lengths) == 1  # dog
    page.click("#step")
    page.click("#step")
    page.wait_for_selector("text=step 2")
    shown = [float(text[:-1]) / 100 for text in page.locator(".steps b").all_inner_texts()]
    here = exploring.steps("A dog runs through the snow.", page.input_value("#target"), 1, 2)
    assert shown == pytest.approx([each["chance"] for each in here], 0.05) and shown == sorted(
        shown
    )


def test_a_planted_mistake_shows_what_it_spoils(page):
    page.click("[data-view=mistake]")
    page.select_option("#which", "linear-7")
    page.wait_for_selector("text=1 of the 148 arrays of weights gets a wrong gradient")
    assert page.locator(".damage .wrong").count() == 1
    page.click("#damage summary")
    page.wait_for_selector("text=Gradient check of Linear7: FAILED")
    page.click(".has-mistake")
    assert "off by 100%" in page.inner_text("[data-array=bias]")
    assert "catalogue/wrong.py" in page.inner_text(".stop .source")
    page.click("[data-view=mistake]")
    for mistake, outcome in [("attention-5", "mistake is loud"), ("attention-4", "wrong gradient")]:
        page.select_option("#which", mistake)
        page.wait_for_selector(f".outcome:has-text('{outcome}')")
    go(page, f"mistake=attention-4&place={ATTENTION}&stop={ATTENTION}.softmax&going=back")
    assert "never called" in page.inner_text(".stop")


def test_training_can_be_stopped_and_goes_on_to_the_end(page):
    page.click("[data-view=train]")
    page.click("#start")
    page.wait_for_selector(".curve path")
    page.click("#start")
    ask(page, "A cat.")  # which waits for the step that was under way
    stopped = page.inner_text("#progress")
    ask(page, "A dog.")
    assert page.inner_text("#progress") == stopped and "Step 300" not in stopped
    page.hover("#training .plot")
    page.wait_for_selector(".tip:has-text('Writing')")
    page.dispatch_event("#start:text-is('Go on')", "click")  # the pointer stays on the picture
    page.wait_for_selector("text=Train again")
    assert not page.is_visible(".tip")
    assert int(page.inner_text("#progress").split("·")[-1].split()[0]) >= 30


def test_training_out_of_sight_leaves_the_walks_tooltip_alone(page):
    page.click("[data-view=train]")
    page.click("#afresh")
    page.click("#start")
    go(page, f"stop={ATTENTION}")
    page.locator("[data-array=weights] .plot").first.scroll_into_view_if_needed()
    page.wait_for_timeout(200)  # scrolling hides a tooltip too
    page.locator("[data-array=weights] .plot").first.hover()
    page.wait_for_selector("#progress:has-text('Step 300')", state="attached")
    assert page.is_visible(".tip")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("   ", "Type an English sentence"),
        ("\u200b", "blank"),
        ("dog " * 300, "301 tokens"),
        ("x" * 100_000, "room for 48"),
        ("狗在雪地里跑 🐕", "never saw"),
        ("<img src=x onerror=f()>", ""),
    ],
    ids=lambda text: text[:12],
)
def test_whatever_is_typed_gets_a_message_or_a_result(page, source, message):
    ask(page, source, "" if message else source)
    assert message in page.inner_text("main") and not page.locator("main img").count()
    assert message or "".join(words(page)[:-1]) == source.replace(" ", "")
    ask(page, "A cat sleeps.")
    assert "Katze" in words(page) and not page.is_visible("#message")


@pytest.mark.parametrize("place", ["word=99", "mistake=<b>&place=x", "stop=x&head=99&view=y"])
def test_an_address_that_makes_no_sense(page, place):
    go(page, place)
    assert "The whole model" in page.inner_text(".stop h2")


def test_it_opens_on_the_recording_and_then_follows_the_address(visit):
    visitor, held = visit(), []
    visitor.context.route("**/pyodide.asm.wasm", lambda route: held.append(route))
    page = visitor.open(f"explorer.html#source=A+cat+sleeps.&stop={ATTENTION}&going=back&head=2")
    page.wait_for_selector("[data-array=weights] canvas")
    assert "Hund" in words(page)
    page.wait_for_function("document.querySelector('progress').value > 0.3")
    while not held:
        page.wait_for_timeout(50)
    held[0].continue_()
    page.wait_for_selector("#sentence:has-text('Katze')")
    assert "head 2" in page.inner_text("[data-array=weights] h3")


def is_in_view(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] >= 0 and box["y"] + box["height"] <= page.viewport_size["height"]


def test_on_a_phone_whatever_a_tap_changes_comes_into_view(visit):
    page = visit(**PHONE).open("explorer.html")
    assert is_in_view(page, "h1") and is_in_view(page, "#first-walk")
    page.tap("#first-walk")
    for number in range(1, 9):
        assert f"{number} of 8" in page.inner_text(".guide")
        assert all(is_in_view(page, each) for each in (".guide", ".stop .plot:visible", "#next"))
        page.tap("#next")
    for _ in range(5):
        page.mouse.wheel(0, 900)
        page.tap("#next")
        assert is_in_view(page, ".stop h2")
    page.tap("[data-view=mistake]")
    page.tap("text=Skip the ReLU")
    page.wait_for_selector("main[aria-busy=false] .outcome")
    assert is_in_view(page, ".outcome")
    page.tap(".has-mistake")
    assert is_in_view(page, ".stop h2")
    page.evaluate("location.hash += '&word=99'")
    page.wait_for_selector("#message:has-text('no word 100')")
    assert is_in_view(page, "#message")
    page.tap("#message")
    page.tap("[data-view=mistake]")
    page.tap("text=Train a tiny model with this mistake")
    page.tap("#start")
    page.wait_for_selector("text=Train again")
    assert is_in_view(page, ".curve") and "with the planted mistake" in page.inner_text("#planted")


def test_typed_german_is_kept_and_looking_at_a_word_changes_nothing(page):
    ask(page, "A man in a T-shirt rns.", "Ein Mann in einem T-Shirt Banane")
    page.fill("#source", "A man in a T-shirt runs.")
    page.keyboard.press("Enter")
    page.wait_for_selector("main[aria-busy=false]")
    before = page.inner_text("#sentence")
    assert words(page)[4:6] == ["T-Shirt", "Banane"] and "e−" not in before
    page.click("[data-view=word]")
    page.wait_for_selector("text=In place of “Banane”")
    page.click("[data-view=walk]")
    page.wait_for_selector("main[aria-busy=false]")
    assert page.inner_text("#sentence") == before


def test_it_loads_under_35_mb(browser, home):
    assert 20e6 < website.loaded_by(browser, f"{home}explorer.html") < 35e6


def test_the_single_file_needs_nothing_else(visit, tmp_path):
    source, target = "A dog </script><img src=x>", "Ein Hund"
    write_page(tmp_path / "walk.html", nf.load(), source, target)
    visitor = visit(offline=True)
    page = visitor.open(f"{(tmp_path / 'walk.html').as_uri()}#stop=encoder.layers.2")
    assert page.inner_text("h1") == source and len(visitor.requests) == 1
    call = library_pass(source, target)["encoder.layers.2"]
    shown = read_off(page, "x", 1, 77, call.output.shape[1:])
    assert np.float32(shown).tolist() == [call.inputs[0][0, 1, 77], call.d_inputs[0][0, 1, 77]]
    assert len(page.evaluate(website.EVERY_STOP)) > 250
