import inspect
import re

import numpy as np
import pytest

from numformer.exercises.catalogue import CATALOGUE, right
from numformer.exercises.catalogue.answers import ENTRIES
from tests.gradcheck.seeds import SEEDS

entries = pytest.mark.parametrize("entry", CATALOGUE.values(), ids=CATALOGUE)


def kinds(report):
    return {diagnosis.kind for diagnosis in report.diagnoses}


def test_the_catalogue_is_large_and_its_names_are_unique():
    assert len(CATALOGUE) == len(ENTRIES) == len({entry.layer_class for entry in ENTRIES}) >= 40
    assert sum(entry.diagnosis is not None for entry in ENTRIES) >= 30


@entries
def test_each_entry_is_rejected_with_its_diagnosis_and_no_other(entry):
    report = entry.check()
    assert not report.passed
    assert kinds(report) == {entry.diagnosis} - {None}, str(report)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_no_seed_gives_a_miss_or_a_wrong_diagnosis(seed):
    for entry in ENTRIES:
        report = entry.check(seed)
        assert not report.passed, entry.name
        assert kinds(report) <= {entry.diagnosis}, f"{entry.name}\n{report}"


@pytest.mark.parametrize(
    "entry", {entry.component: entry for entry in ENTRIES}.values(), ids=lambda entry: entry.name
)
def test_the_right_version_passes_on_the_same_inputs(entry):
    assert entry.check(layer_class=entry.component).passed
    assert entry.check(layer_class=getattr(right, entry.layer_class.__name__[:-1] + "0")).passed


@entries
def test_the_source_does_not_give_the_answer_away(entry):
    source = inspect.getsource(entry.layer_class)
    assert "def backward" in source
    assert not re.search("#|wrong|bug|mistake", source, re.IGNORECASE)


@entries
def test_building_twice_gives_the_same_case(entry):
    one, other = entry.build(3), entry.build(3)
    np.testing.assert_equal(one.inputs, other.inputs)
    np.testing.assert_equal(one.layer.state_dict(), other.layer.state_dict())
