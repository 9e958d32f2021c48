"""On mocks: no Mac is needed."""

import subprocess
import sys
import warnings

import numpy as np
import pytest

from numformer.support.apple import silence_false_matmul_warnings
from tests.builders import ROOT


@pytest.mark.parametrize("platform", ["darwin", "linux"])
@pytest.mark.parametrize("flags_falsely", [True, False])
def test_only_a_mac_that_flags_a_right_product_is_silenced(platform, flags_falsely, monkeypatch):
    def overflow():
        return np.full((2, 2), 1e200) @ np.full((2, 2), 1e200)

    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(np, "matmul", lambda *_: overflow() if flags_falsely else None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        silence_false_matmul_warnings()
        overflow(), np.exp(1000.0)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "in exp" in messages
    assert ("in matmul" in messages) != (platform == "darwin" and flags_falsely)


def test_a_mac_does_not_fork():
    code = (
        "import sys, importlib, numformer.exercises.running.runner as r; "
        "sys.platform = 'darwin'; sys.exit(importlib.reload(r).CAN_FORK)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
