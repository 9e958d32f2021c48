import sys

import pytest


@pytest.fixture(autouse=True)
def close_figures():
    """Figures go to pyplot if another test has imported it, and would pile up there."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
