import re

import pytest

from numformer.cli import main
from numformer.tasks.translation import demo
from tests.builders import QUICK, write_corpus


def test_the_unseen_sentences_are_unseen():
    request, unseen = demo.demo_data()
    seen = dict([*request.pairs, *request.valid_pairs])
    assert len(unseen) == 500 and not seen.keys() & {*dict(unseen), demo.SHOWCASE}


def test_the_demo_does_not_write_over_a_real_run(tmp_path, capsys):
    out = str(tmp_path / "run")
    main(["train", str(write_corpus(tmp_path / "a")), "--out", out, "--steps", "1", *QUICK])
    assert main(["demo", "--out", out]) == 1
    assert "not a demo" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_demo_gets_95_percent_right(seed, tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--seed", str(seed)]) == 0
    assert int(re.search(r"Exactly right: (\d+) of 500", capsys.readouterr().out)[1]) >= 475
    for name in ("loss.png", "attention.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")
    assert demo.may_write_to(demo.RunFolder(tmp_path))
