"""What each speed trick is worth, and where the time goes: python -m benchmarks.tricks

Each trick is replaced by the plain NumPy that it stands for, and timed in turn with the real step.
"""

import cProfile
import pstats
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest.mock import patch

from threadpoolctl import threadpool_limits

import numformer as nf
from benchmarks.step import SHAPES, config_of, random_batch
from numformer.layers.sums import as_rows
from numformer.model import stock
from numformer.training import shards, worker


def linear_forward(self, x):
    self.remember(x)
    return x @ self.weight.value + self.bias.value


def in_every_layer(**functions):
    modules = [module for name, module in sys.modules.items() if "numformer.layers." in name]
    return [
        (m, name, plain) for name, plain in functions.items() for m in modules if name in vars(m)
    ]


WITHOUT = {
    "a shard for each thread": [(shards, "useful_shards", lambda *_: 1)],
    "logits a few rows at a time": [(worker, "MIN_LOGIT_ROWS", 10**9)],
    "2-D products in Linear.forward": [
        (nf.Linear, "forward", linear_forward),
        (stock, "is_library_class", lambda _: True),
    ],
    "the sums of `sums.py`": in_every_layer(
        row_sum=lambda x: x.sum(-1, keepdims=True),
        row_max=lambda x: x.max(-1, keepdims=True),
        row_dot=lambda a, b: (a * b).sum(-1, keepdims=True),
        column_sum=lambda x: as_rows(x).sum(0),
        column_dot=lambda a, b: as_rows(a * b).sum(0),
    ),
    "16-bit dropout draws": in_every_layer(
        draw_keep=lambda rng, shape, rate: rng.random(shape) >= rate
    ),
}


def step_of(shape: str, count: int | None = None):
    model = nf.Transformer(config_of(shape), rng=0)
    trainer = nf.Trainer(model, nf.Adam(model.parameters(), 1e-4), 0.1, shards=count)
    (batch,) = random_batch(shape, *SHAPES[shape][-2:])
    return lambda: trainer.step(*batch)


def seconds(step, replacements=()) -> float:
    time.sleep(0.1)  # lets BLAS's threads stop spinning
    with ExitStack() as stack:
        for replacement in replacements:
            stack.enter_context(patch.object(*replacement))
        step()  # the Trainer may have to make its replicas again
        start, steps = time.perf_counter(), 0
        while time.perf_counter() - start < 0.25:
            step()
            steps += 1
        return (time.perf_counter() - start) / steps


def shares_by_file(shape: str) -> str:
    """One thread's time, by the file in which it is spent."""
    step, profile = step_of(shape, count=2), cProfile.Profile()
    with patch("numformer.support.threads.core_count", lambda: 1), threadpool_limits(1):
        step()
        for _ in range(3):
            profile.runcall(step)
    totals = Counter()
    for (file, _, _), (_, _, own, _, callers) in pstats.Stats(profile).stats.items():
        if "numformer" in Path(file).parts[-3:]:
            totals[Path(file).stem] += own
        else:  # NumPy's time goes to the file that called it
            for (caller, _, _), (_, _, called, _) in callers.items():
                ours = "numformer" in Path(caller).parts[-3:]
                totals[Path(caller).stem if ours else "other NumPy"] += called
    return ", ".join(f"{name} {t / totals.total():.0%}" for name, t in totals.most_common(9))


def main() -> None:
    steps = {shape: step_of(shape) for shape in ("micro", "tiny")}
    print("| Time without it | micro | tiny |\n| --- | --- | --- |")
    for trick, replacements in WITHOUT.items():
        cells = []
        for step in steps.values():
            seconds(step, replacements)
            ratios = []
            for _ in range(7):
                usual = seconds(step)
                ratios.append(seconds(step, replacements) / usual)
            cells.append(f"{median(ratios):.2f}")
        print(f"| {trick} | {' | '.join(cells)} |", flush=True)
    for shape in steps:
        print(f"\n{shape}: {shares_by_file(shape)}")


if __name__ == "__main__":
    main()
