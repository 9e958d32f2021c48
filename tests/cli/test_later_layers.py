"""Experts, windows and delta layers, on the command line."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import numformer as nf
from numformer.explorer import example, passes, walk

SETTINGS = ["d_model=8", "d_ff=4", "num_layers=3", "context=24", "num_experts=3", "window=4"]
TRAIN = ["train", "text", "--task=generate", "--set=layer_types=delta,window,full"]
TRAIN += [f"--set={setting}" for setting in SETTINGS]


@pytest.fixture
def trained(command):
    Path("text").write_text("the cat sat on the mat\n" * 50)
    status, said = command(*TRAIN, "--steps=3", "--set=balance=50", "--out=run")
    assert status == 0
    return said


def test_a_run_reports_its_experts_and_a_loss_without_their_balancing(trained):
    assert "busiest expert" in trained and "even would be 67%" in trained
    rows = re.findall(r"layer \d: +(\d+)% +(\d+)% +(\d+)%", trained)
    np.testing.assert_allclose(np.array(rows, int).sum(axis=1), [200] * 3, atol=2)
    losses = re.search(r"loss (\S+) +validation (\S+)", trained).groups()
    assert max(map(float, losses)) < 7  # where the balancing loss is about 300


def test_only_attention_is_drawn(trained, command):
    draw = "attention", "the cat", "--model=run", "--out=map.png"
    assert "one of 2, 3" in command(*draw)[1] and command(*draw, "--layer=2")[0] == 0


def test_the_explorer_shows_each_part_and_no_gradient_of_the_balancing_loss(trained):
    loaded = nf.load("run")
    text = example.example_for(loaded, "the cat")
    done = passes.run(passes.working_copy(loaded.model), passes.loss_for(text), text, word=1)
    assert not done.calls["embedding"].d_output[0, 2:].any()
    told = json.dumps(walk.walk_of(done).told)
    for title in ("Mixture of experts", "Expert 1", "Delta rule", "Sliding-window attention"):
        assert f'"title": "{title}"' in told


def test_rewards_that_are_all_equal_are_no_error(trained, command):
    rows = [json.dumps({"prompt": f"cat {n}", "answer": "12345"}) for n in range(20)]
    Path("rows.jsonl").write_text("\n".join(rows))
    options = "--task=reward", "--from=run", "--steps=1", "--out=again"
    assert command("train", "rows.jsonl", *options)[0] == 0


def test_a_setting_of_experts_needs_experts(command):
    Path("text").write_text("the cat sat on the mat\n" * 50)
    status, said = command("train", "text", "--task=generate", "--set=top_k=1", "--out=run")
    assert status and "add --set num_experts=N" in said
