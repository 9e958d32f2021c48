"""What must also work in Firefox: running a block, a check, a download and an upload."""

import time

import pytest

from tests.classroom.builders import mark, totals
from tests.exercises.attempts import right
from tutorials.tools.site import driving

pytestmark = pytest.mark.site


def find(firefox, selector):
    """It waits until there is one."""
    return firefox.find_element("xpath" if selector[0] == "/" else "css selector", selector)


def press(firefox, selector):
    element = find(firefox, selector)
    firefox.execute_script(
        "arguments[0].scrollIntoView({block: 'center', behavior: 'instant'})", [element]
    )
    element.click()


def test_work_goes_from_one_firefox_to_another_and_earns_its_marks(home, command, tmp_path):
    (answer := tmp_path / "relu.py").write_text(right("relu") + "# Zoë 你好", encoding="utf-8")
    with driving.firefox(tmp_path) as firefox:
        firefox.navigate(f"{home}tutorials/03-linear.html")
        press(firefox, ".cell[data-number='3'] .run")
        assert "Linear: passed" in find(firefox, "[data-number='3'][data-state=done] .result").text
        press(firefox, "//a[@class='exercise'][b='relu']")
        find(firefox, ".cm-content")
        find(firefox, "#chosen").send_keys(str(answer))
        find(firefox, "//*[@id='message'][contains(., 'Took 1 file')]")
        press(firefox, "#check")
        find(firefox, "#result .passed")
        find(firefox, "#student").send_keys("2024017")
        press(firefox, "#download")
        download, deadline = tmp_path / "2024017.zip", time.monotonic() + 60
        while not (download.exists() and download.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.1)
        contents = download.read_bytes()
    marked, _ = mark(command, "relu = 2,linear = 5", {download.name: contents}, "id\n2024017\n")
    assert totals(marked) == {"2024017": 2}

    with driving.firefox(tmp_path) as firefox:
        firefox.navigate(f"{home}practice.html#exercise=relu")
        find(firefox, ".cm-content")
        find(firefox, "#chosen").send_keys(str(download))
        find(firefox, "//*[@id='count'][contains(., '1 of 53')]")
        find(firefox, "//*[@id='editor'][contains(., 'Zoë 你好')]")
        assert find(firefox, "#chapter").text == "Back to chapter 3"
