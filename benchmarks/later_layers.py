"""The layers of chapters 22 and 23: python -m benchmarks.later_layers [CASE ...]

`experts` times a step in turn with a dense one of the same arithmetic. `delta` times the chunked
delta rule in turn with its loop, and `delta_lengths` shows how its time and memory grow.
"""

from functools import partial
from statistics import median

import numpy as np

import numformer as nf
from benchmarks.long import megabytes
from benchmarks.published import run_chosen
from benchmarks.translate import in_turn, ratio
from numformer.layers import DeltaRule, DeltaRuleLoop
from numformer.model import LanguageModel, LanguageModelConfig
from numformer.support.allocator import keep_freed_memory
from numformer.support.threads import using_threads
from numformer.tasks.generation.presets import PRESETS

# The width, an expert's d_ff, the layers, and the batch.
SHAPES = [(64, 64, 2, (32, 64)), (128, 256, 4, (32, 128)), (256, 512, 4, (16, 256))]
SHAPES += [(512, 1024, 4, (16, 256))]


def _steps(trainer: nf.Trainer, batch: np.ndarray, count: int) -> None:
    for _ in range(count):
        trainer.step(*batch)


def experts() -> None:
    print("| Width, and an expert's | Batch | With Adam (range) | With Muon (range) |")
    print("| --- " * 4 + "|")
    for d_model, d_ff, layers, shape in SHAPES:
        batch, count = np.random.default_rng(0).integers(256, size=(2, *shape)), 2**17 // d_model**2
        sizes = {"d_model": d_model, "num_heads": d_model // 32, "num_layers": layers}
        sizes = {**PRESETS["laptop"].model, **sizes, "vocab_size": 256}
        times = []
        for optimizer in ("adam", "muon"):
            recipe, work = PRESETS["laptop"].changed(optimizer=optimizer, learning_rate=1e-4), {}
            for choice in ({"d_ff": d_ff, "num_experts": 8}, {"d_ff": 2 * d_ff}):
                model = LanguageModel(LanguageModelConfig(**sizes | choice), 0)
                trainer = nf.Trainer(model, recipe.optimizer_for(model))
                work[choice["d_ff"]] = partial(_steps, trainer, batch, max(count, 1))
            in_turn(work, 1)
            times.append(list(in_turn(work, 5)[0].values()))
        cells = [f"{d_model}, {d_ff:,}", "{}×{}".format(*shape)]
        print("|", " | ".join(cells + [ratio(*pair) for pair in times]), "|", flush=True)


def _inputs(heads: int, length: int, width: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    query, key, value = rng.standard_normal((3, 1, heads, length, width), np.float32)
    beta, forgotten = rng.random((2, 1, heads, length), np.float32)
    key /= np.linalg.norm(key, axis=-1, keepdims=True)
    return [query, key, value, beta, 1 - forgotten / 4]


def _there_and_back(layer: nf.Layer, inputs: list[np.ndarray]) -> tuple:
    return layer.backward(layer.forward(*inputs))


def delta() -> None:
    keep_freed_memory()
    print("| Heads × width | Loop, ms | Chunked, ms | Speed-up (range) |\n" + "| --- " * 4 + "|")
    for heads, width in [(2, 32), (4, 32), (4, 64), (8, 128)]:
        inputs = _inputs(heads, 1024, width)
        work = {cls: partial(_there_and_back, cls(), inputs) for cls in (DeltaRuleLoop, DeltaRule)}
        with using_threads(1):
            in_turn(work, 1)
            seconds, gradients = in_turn(work, 7)
        for wanted, found in zip(*gradients.values(), strict=True):
            assert np.abs(found - wanted).max() < 1e-4 * np.abs(wanted).max()
        loop, chunked = seconds.values()
        times = f"{1000 * median(loop):.0f} | {1000 * median(chunked):.1f} | {ratio(loop, chunked)}"
        print(f"| {heads} × {width} | {times} |", flush=True)


def delta_lengths() -> None:
    keep_freed_memory()
    run = partial(_there_and_back, DeltaRule())
    inputs = {length: _inputs(4, length, 64) for length in (1024, 4096, 16384)}
    work = {length: partial(run, arrays) for length, arrays in inputs.items()}
    with using_threads(1):
        in_turn(work, 1)
        seconds, _ = in_turn(work, 7)
    print("| Length | Time, against 1,024 tokens (range) | MB |\n" + "| --- " * 3 + "|")
    for length, arrays in inputs.items():
        growth = ratio(seconds[length], seconds[1024])
        print(f"| {length:,} | {growth} | {megabytes(run, arrays):.0f} |")


if __name__ == "__main__":
    run_chosen({f.__name__: f for f in (experts, delta, delta_lengths)}, __doc__)
