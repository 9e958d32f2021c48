"""Long sequences, in turn with PyTorch's fused attention: python -m benchmarks.long [CASE ...]

`attention` times that layer alone, and `lengths` finds where blocks begin to pay. `step` times a
language model's whole step, `recompute` gives that setting's cost, and `gpt2` tunes the real GPT-2.
"""

import tracemalloc
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.contestants import race
from benchmarks.published import GPT2, peak_of, run_chosen
from benchmarks.translate import in_turn, ratio
from numformer.layers import BlockwiseAttention, ScaledDotProductAttention, look_ahead_mask
from numformer.model import LanguageModelConfig
from numformer.support.allocator import keep_freed_memory
from numformer.support.threads import using_threads
from numformer.tasks.generation.presets import NO_DROPOUT

HEADS, WIDTH = 4, 64
SMALL = {"vocab_size": 8000, "d_model": 256, "num_heads": 4, "d_ff": 1024, "num_layers": 4}
STEPS = [
    ("small", SMALL, 4, 1024),
    ("small", SMALL, 1, 1024),
    ("small", SMALL, 2, 4096),
    ("small", SMALL, 1, 4096),
    ("GPT-2", {"vocab_size": 50257}, 1, 1024),
]


def _arrays(batch: int, length: int) -> np.ndarray:
    """query, key, value and d_out."""
    return np.random.default_rng(0).standard_normal((4, batch, HEADS, length, WIDTH), np.float32)


def _blockwise(arrays: np.ndarray) -> tuple:
    layer = BlockwiseAttention()
    layer.forward(*arrays[:3], causal=True)
    return layer.backward(arrays[3])


def _plain(arrays: np.ndarray) -> tuple:
    layer = ScaledDotProductAttention()
    layer.forward(*arrays[:3], hide=look_ahead_mask(arrays.shape[3]))
    return layer.backward(arrays[3])


def _fused(arrays: np.ndarray) -> tuple:
    import torch

    inputs = [torch.from_numpy(array).requires_grad_() for array in arrays[:3]]
    out = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)
    return torch.autograd.grad(out, inputs, torch.from_numpy(arrays[3]))


def megabytes(function, arrays) -> float:
    tracemalloc.start()
    function(arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def attention() -> None:
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    print("| Length | Ours, ms | PyTorch, ms | Speed-up (range) | MB | Plain attention, MB |")
    print("| --- " * 6 + "|")
    for length in (512, 1024, 2048, 4096, 8192):
        arrays = _arrays(1, length)
        with using_threads(1):
            work = {way: partial(way, arrays) for way in (_blockwise, _fused)}
            in_turn(work, 1)
            seconds, gradients = in_turn(work, 5)
            memory = [megabytes(way, arrays) for way in (_blockwise, _plain)]
        assert np.allclose(*map(np.array, gradients.values()), atol=1e-4)
        ours, theirs = seconds.values()
        times = f"{1000 * median(ours):.0f} | {1000 * median(theirs):.0f} | {ratio(theirs, ours)}"
        print(f"| {length:,} | {times} | {memory[0]:,.0f} | {memory[1]:,.0f} |", flush=True)
    torch.set_num_threads(threads)


def lengths() -> None:
    keep_freed_memory()
    print("| Length, in a batch of 1,024 tokens | Speed against plain attention |\n| --- | --- |")
    for length in (32, 64, 128, 160, 256, 512):
        work = {way: partial(way, _arrays(1024 // length, length)) for way in (_plain, _blockwise)}
        with using_threads(1):
            print(f"| {length} | {ratio(*in_turn(work, 9)[0].values())} |")


def _race(names: list[str], sizes: dict, batch: int, length: int) -> str:
    config = LanguageModelConfig(**sizes, **NO_DROPOUT, max_length=length)
    ids = np.random.default_rng(0).integers(config.vocab_size, size=(2, batch, length))
    times, memory, _ = race(names, config, [ids], rounds=5)
    first, second = times.values()
    cells = [f"{1000 * median(first):,.0f} / {1000 * median(second):,.0f}", ratio(second, first)]
    return " | ".join([f"{batch}×{length:,}", *cells, "{:,.0f} / {:,.0f}".format(*memory.values())])


def step() -> None:
    print("| Model | Batch | Ours / PyTorch, ms | Speed-up (range) | Ours / PyTorch, MB |")
    print("| --- " * 5 + "|")
    for name, *case in STEPS:
        print(f"| {name} | {_race(['numformer', 'eager'], *case)} |", flush=True)


def recompute() -> None:
    print("| Model | Batch | Without / with, ms | Times as long (range) | Without / with, MB |")
    print("| --- " * 5 + "|")
    for name, *case in STEPS[-2:]:
        print(f"| {name} | {_race(['numformer', 'recomputed'], *case)} |", flush=True)


def gpt2() -> None:
    """The peak of the whole command, with loading, validation and saving."""
    for options in ([], ["--set=recompute=true"]):
        with TemporaryDirectory() as out:
            command = ["train", "tutorials/07-attention.md", "--task=generate", "--from", GPT2]
            command += ["--set=context=1024", "--steps=3", "--out", out, *options]
            print(f"All of GPT-2 at 1,024 tokens {options}: {peak_of(command):,.0f} MB")


if __name__ == "__main__":
    # gpt2 comes first, since a child inherits its parent's peak.
    run_chosen({f.__name__: f for f in (gpt2, attention, lengths, step, recompute)}, __doc__)
