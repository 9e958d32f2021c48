"""The one-file models compute what the library computes, and need none of it."""

import ast
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest

import numformer as nf
from numformer.weights.published.names import place_of, plain
from numformer.weights.published.writing import _tensors
from tests.builders import one_stack_model
from tutorials.tools.pages import COURSE
from tutorials.tools.site.side_by_side import side_by_side

FOLDER = COURSE / "one_file"
IMPORTS = {
    "translator": {"numpy"},
    "gpt2": {"json", "math", "pathlib", "sys", "typing", "numpy"}
    | {"huggingface_hub", "safetensors", "tokenizers"},
}


def run_alone(name, folder):
    """A copy, in a Python that cannot import numformer."""
    shutil.copy(FOLDER / f"{name}.py", folder)
    hiding = "import runpy, sys; sys.modules['numformer'] = None; "
    command = [sys.executable, "-c", hiding + f"runpy.run_path('{name}.py', run_name='__main__')"]
    return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.decode()


@pytest.mark.parametrize("name", IMPORTS)
def test_a_file_is_short_and_stands_alone_and_its_page_has_every_line(name):
    source = (FOLDER / f"{name}.py").read_text(encoding="utf-8")
    nodes = [*ast.walk(ast.parse(source))]
    modules = [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
    modules += [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
    assert {module.partition(".")[0] for module in modules} == IMPORTS[name]
    assert len(source.splitlines()) <= 300
    page = side_by_side(source)
    assert re.sub(r"(?m)^```.*", "", page).split() == source.split()
    assert page.count("side-by-side") == source.count("def backward")


def test_the_translators_logits_loss_and_gradients_are_the_librarys():
    file = runpy.run_path(FOLDER / "translator.py")
    vocab, batch = len(file["WORDS"]), file["batch_of"]([7, 2047, 315])
    sizes = {"d_model": 6, "num_heads": 2, "d_ff": 5, "dropout": 0}
    sizes |= {"num_encoder_layers": 2, "num_decoder_layers": 2}
    config = nf.TransformerConfig(source_vocab_size=vocab, target_vocab_size=vocab, **sizes)
    ours, theirs = (
        nf.Transformer(config, 0).astype(np.float64),
        file["Transformer"](vocab, 6, 2, 5, 2),
    )
    rng, pairs = np.random.default_rng(0), []
    for name, parameter in ours.named_parameters():
        parameter.value += rng.normal(scale=0.1, size=parameter.value.shape)
        last = 1 if name.startswith("encoder") else 2
        for number, sublayer in [
            (0, "self_attention"),
            (1, "cross_attention"),
            (last, "feed_forward"),
        ]:
            name = name.replace(f"{sublayer}.norm", f"norms.{number}")
        twin = theirs
        for step in re.sub(r"\.(layers|sublayer|heads|embedding)", "", name).split("."):
            twin = twin[int(step)] if step.isdigit() else getattr(twin, step)
        turn = np.transpose if name == "output.weight" else np.asarray
        twin.value = turn(parameter.value)
        pairs.append((parameter, twin, turn))
    assert len(pairs) == len(file["parameters_of"](theirs))

    criterion, logits = nf.CrossEntropy(ignore_id=0), ours.forward(*batch[:2])
    loss = criterion.forward(logits, batch[2])
    ours.backward(criterion.backward())
    np.testing.assert_allclose(theirs.forward(*batch[:2]), logits, atol=1e-12)
    assert file["loss_and_gradients"](theirs, batch) == pytest.approx(loss, abs=1e-12)
    for parameter, twin, turn in pairs:
        np.testing.assert_allclose(twin.grad, turn(parameter.grad), atol=1e-12)


def test_the_translators_own_check_notices_a_wrong_gradient(monkeypatch):
    file = runpy.run_path(FOLDER / "translator.py")
    backward = file["LayerNorm"].backward
    monkeypatch.setattr(file["LayerNorm"], "backward", lambda *given: 1.001 * backward(*given))
    with pytest.raises(AssertionError, match="a gradient is wrong"):
        file["check_gradients"](file["Transformer"](60, 6, 2, 5, 1), file["batch_of"]([7, 315]))


def test_gpt2s_logits_loss_and_gradients_are_the_librarys():
    file, ours = runpy.run_path(FOLDER / "gpt2.py"), one_stack_model()
    tensors = {plain(name): array for name, array in _tensors(one_stack_model(), "gpt2").items()}
    theirs, ids = file["LanguageModel"](tensors, 2, 3), np.arange(14).reshape(2, 7) % 5
    found = []
    for model, criterion in [(ours, nf.CrossEntropy()), (theirs, file["CrossEntropy"]())]:
        logits = model.forward(ids[:, :-1])
        found.append(np.append(logits, criterion.forward(logits, ids[:, 1:])))
        model.backward(criterion.backward())
    np.testing.assert_allclose(*found, atol=1e-12)
    gradients = {id(each.value): each.grad for each in file["parameters_of"](theirs)}
    for name, parameter in ours.named_parameters():
        place = place_of("gpt2", name, ours.config)
        gradient = gradients[id(tensors[plain(place.name)])]
        np.testing.assert_allclose(place.to_ours(gradient), parameter.grad, atol=1e-12)


@pytest.mark.slow
def test_the_translator_learns_its_task_without_numformer(tmp_path):
    assert int(re.search(r"(\d+) of 200 unseen", run_alone("translator", tmp_path))[1]) >= 195


@pytest.mark.extras
def test_gpt2_loads_a_folder_and_writes_and_learns_without_numformer(tmp_path):
    from tests.weights.checkpoints import publish_with_tokenizer

    folder = tmp_path / "openai-community" / "gpt2"
    publish_with_tokenizer(folder, "gpt2", "bytes", n_positions=100)
    said = run_alone("gpt2", tmp_path)
    losses = [float(loss) for loss in re.findall(r"  loss (\S+)", said)]
    assert "After:" in said and losses == sorted(losses, reverse=True) and losses[-1] < losses[0]
