import sys

import pytest

from numformer.cli import library_checks, main

SQUARE = """
import numpy as np
import numformer as nf

class Square(nf.Layer):
    def forward(self, x, *, scale):
        self.x, self.scale = x, scale
        return scale * x**2

    def backward(self, d_y):
        return SIGN * 2 * self.scale * self.x * d_y

def cases():
    x = np.linspace(-1, 2, 6).reshape(2, 3)
    yield Square(), x, {"scale": 3.0}
    yield np.sin, np.cos, x

if __name__ == "__main__":
    raise SystemExit("this part is not for the checker")
"""


def run_file(tmp_path, text):
    path = tmp_path / "my_layer.py"
    path.write_text(text, encoding="utf-8")
    return main(["gradcheck", str(path)])


def test_one_component_gets_its_full_report(capsys):
    assert main(["gradcheck", "attention"]) == 0
    assert "query (input)" in capsys.readouterr().out


def test_with_no_name_each_component_gets_a_line(capsys, monkeypatch):
    few = {name: library_checks.COMPONENTS[name] for name in ("relu", "linear")}
    monkeypatch.setattr(library_checks, "COMPONENTS", few)
    assert main(["gradcheck"]) == 0
    relu, linear, total = capsys.readouterr().out.splitlines()
    assert (relu.split()[:3], linear.split()[:3]) == (
        ["relu", "passed", "1"],
        ["linear", "passed", "3"],
    )
    assert total == "2 of 2 passed."


def test_a_right_file_passes_and_can_import_its_neighbour(tmp_path, capsys):
    (tmp_path / "gradcheck_neighbour.py").write_text("SIGN = 1")
    path_before = list(sys.path)
    assert run_file(tmp_path, "from gradcheck_neighbour import SIGN" + SQUARE) == 0
    assert "2 of 2 passed" in capsys.readouterr().out
    assert sys.path == path_before


def test_a_wrong_file_exits_non_zero_with_the_diagnosis(tmp_path, capsys):
    assert run_file(tmp_path, "SIGN = -1" + SQUARE) == 1
    out = capsys.readouterr().out
    assert "wrong sign" in out
    assert "1 of 2 passed" in out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "def cases(): yield MyLayer(), x"),
        ("def cases(): return []", "must say what to check"),
        ("import numformer\ndef cases(): yield numformer.Linear, 1.0", "case 1 of"),
        ("def cases(:", "line 1"),
        ("def cases():\n    yield missing_name", "yield missing_name"),
    ],
)
def test_a_file_that_cannot_be_used_is_explained(tmp_path, capsys, text, message):
    assert run_file(tmp_path, text) == 1
    error = capsys.readouterr().err
    assert message in error
    assert "Traceback" not in error


@pytest.mark.parametrize(("target", "message"), [("no.py", "no file"), ("no", "components are")])
def test_an_unknown_target_is_explained(capsys, target, message):
    assert main(["gradcheck", target]) == 1
    assert message in capsys.readouterr().err


def test_help_gives_the_convention(capsys):
    with pytest.raises(SystemExit):
        main(["gradcheck", "--help"])
    assert "def cases():\n        yield MyLayer(), x, y" in capsys.readouterr().out
