import pytest

from numformer import layers
from numformer.cli.library_checks import COMPONENTS, Bench, check_all
from numformer.support.errors import InputError


@pytest.mark.parametrize("spelling", ["layer-norm", "LayerNorm", "layer_norm"])
def test_a_component_is_found_however_it_is_spelt(spelling):
    ((name, report),) = check_all([spelling])
    assert (name, report.name, report.passed) == ("layer-norm", "LayerNorm", True)


def test_an_unknown_name_is_refused_before_any_check_runs():
    with pytest.raises(InputError, match="'atention' is neither.*attention"):
        next(check_all(["relu", "atention"]))


def test_a_broken_component_is_caught(monkeypatch):
    monkeypatch.setattr(layers.ReLU, "backward", lambda self, d_y: d_y)
    reports = dict(check_all(["relu", "feed-forward", "linear"]))
    assert [report.passed for report in reports.values()] == [False, False, True]
    assert reports["feed-forward"].culprits == ("relu",)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPONENTS)
def test_each_component_passes_on_inputs_that_hide_nothing(name):
    report = COMPONENTS[name](Bench()).check()
    assert report.passed, str(report)
    frozen = "Frozen weights have no gradient to check: `frozen.weight` and `frozen.bias`."
    assert report.notes == ((frozen,) if name == "lora" else ())
