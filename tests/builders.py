"""Small models, batches and corpora that several test files use."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from openpyxl import Workbook

import numformer as nf
from numformer.cli.library_checks import LLAMA
from numformer.model import BertConfig, LanguageModel, LanguageModelConfig
from numformer.text.grammar import generate_pairs

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
# Flags for a model that takes a few milliseconds a step, with dropout on.
QUICK = ["--preset", "toy"] + [
    f"--set={setting}"
    for setting in (
        "d_model=8",
        "d_ff=8",
        "num_heads=2",
        "num_encoder_layers=1",
        "num_decoder_layers=1",
        "dropout=0.1",
        "merges=60",
        "batch_tokens=200",
    )
]


def small_config(vocab_size=13, **changes):
    sizes = {"d_model": 12, "num_heads": 3, "d_ff": 10, "dropout": 0.0, "max_length": 40}
    layers = {"num_encoder_layers": 2, "num_decoder_layers": 2}
    return nf.TransformerConfig(
        source_vocab_size=vocab_size, target_vocab_size=vocab_size, **(sizes | layers | changes)
    )


def small_model(seed=0, **changes):
    """In float64, and moved off its initial values so that no bias is 0 and no gain 1."""
    rng = np.random.default_rng(seed)
    model = nf.Transformer(small_config(**changes), rng).astype(np.float64)
    for parameter in model.parameters():
        parameter.value += 0.2 * rng.standard_normal(parameter.value.shape)
    return model


def ragged_batch(seed=0, rows=5, vocab_size=13):
    """Source, decoder input and target ids, with a different amount of padding in each row."""
    rng = np.random.default_rng(seed)
    source = rng.integers(3, vocab_size, (rows, 7))
    decoder_input, target = rng.integers(3, vocab_size, (2, rows, 6))
    for row in range(rows):
        source[row, 7 - row % 5 :] = 0
        decoder_input[row, 1 + 3 * row % 7 :] = target[row, 1 + 3 * row % 7 :] = 0
    return source, decoder_input, target


def loss_and_gradients(model, source, decoder_input, target, smoothing=0.1):
    criterion = nf.CrossEntropy(smoothing, ignore_id=0)
    model.zero_grad()
    loss = criterion.forward(model.forward(source, decoder_input), target)
    model.backward(criterion.backward())
    return loss, gradients_of(model)


def gradients_of(model):
    return np.concatenate([parameter.grad.ravel() for parameter in model.parameters()])


def weights_of(model):
    return np.concatenate([parameter.value.ravel() for parameter in model.parameters()])


def write_corpus(path, count=60, seed=0):
    lines = [f"{source}\t{target}\n" for source, target in generate_pairs(count, seed)]
    path.write_text("".join(lines), encoding="utf-8")
    return path


def start_command(*arguments, environment=(), **options):
    """Start `numformer` in a process of its own."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, "-m", "numformer", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | dict(environment),
        **(pipes | options),
    )


def workbook(*sheets):
    book, contents = Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(contents)
    return contents.getvalue()


FAMILIES = {
    "gpt": {},
    "llama": LLAMA | {"tie_embeddings": False, "head_width": 6},
    "qwen": LLAMA | {"query_key_norm": True, "rotary_factor": 4.0, "rotary_length": 9},
    "hybrid": LLAMA | {"window": 3, "layer_types": "delta,window", "num_experts": 3},
    "gpt with adapters": {"lora_rank": 2},
    "llama with adapters": LLAMA | {"lora_rank": 2},
}


def one_stack_model(cls=LanguageModel, vocab_size=13, **changes):
    """Like `small_model`."""
    rng = np.random.default_rng(0)
    sizes = {"d_model": 12, "num_heads": 3, "d_ff": 10, "num_layers": 2, "max_length": 80}
    config = LanguageModelConfig if cls is LanguageModel else BertConfig
    model = cls(config(vocab_size=vocab_size, **sizes | changes), rng).astype(np.float64).eval()
    for parameter in model.parameters():
        parameter.value += 0.2 * rng.standard_normal(parameter.value.shape)
    return model
