"""The training steps that are compared. Each runs in a process of its own.

That keeps their peak memory apart, and one's idle threads out of the other's way.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection

import numformer as nf
from numformer.core import Array
from numformer.interop import torch_state

Batch = Sequence[Array]
Step = Callable[[Batch], float]
LABEL_SMOOTHING = 0.1
ADAM = {"lr": 1e-4, "betas": (0.9, 0.98), "eps": 1e-9}


def numformer_step(config: nf.TransformerConfig, batch: Batch) -> tuple[Step, float]:
    """The step, and the loss of `batch` with dropout off."""
    model = nf.Transformer(config, rng=0)
    trainer = nf.Trainer(model, nf.Adam(model.parameters(), **ADAM), LABEL_SMOOTHING)
    return lambda batch: trainer.step(*batch), trainer.loss(*batch)


def torch_step(config: nf.TransformerConfig, batch: Batch, mode: str) -> tuple[Step, float]:
    import torch

    from benchmarks.torch_model import TorchTransformer

    model = TorchTransformer(config)
    weights = torch_state(nf.Transformer(config, rng=0))
    model.load_state_dict({name: torch.from_numpy(weights.pop(name)) for name in list(weights)})
    first_loss = model.eval().loss(*map(torch.from_numpy, batch), LABEL_SMOOTHING).item()
    model.train()
    optimizer = torch.optim.Adam(model.parameters(), fused=True, **ADAM)
    loss_of = model.loss
    if mode != "eager":
        loss_of = torch.compile(loss_of, dynamic=mode == "compiled for any shape")

    def step(batch: Batch) -> float:
        optimizer.zero_grad()
        loss = loss_of(*map(torch.from_numpy, batch), LABEL_SMOOTHING)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step, first_loss


def peak_megabytes() -> float:
    """The most memory that this process has held, or NaN where the system does not tell."""
    if sys.platform == "linux":  # getrusage would count the parent's peak too
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e6
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return float("nan")


def _serve(pipe: Connection, name: str, config: nf.TransformerConfig, batches: list[Batch]) -> None:
    if name == "numformer":
        step, first_loss = numformer_step(config, batches[0])
    else:
        step, first_loss = torch_step(config, batches[0], name)
    for batch in batches + batches[:1]:  # compiles, and warms the allocator
        step(batch)
    pipe.send(first_loss)
    while seconds := pipe.recv():
        start, steps = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            for batch in batches:
                step(batch)
            steps += len(batches)
        pipe.send((time.perf_counter() - start) / steps)
    pipe.send(peak_megabytes())


class Contestant:
    """A process that holds one model, and times its step when asked."""

    def __init__(self, name: str, config: nf.TransformerConfig, batches: list[Batch]) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(other_end, name, config, batches))
        self.process.start()
        other_end.close()
        self.first_loss = self.pipe.recv()

    def seconds_per_step(self, at_least: float) -> float:
        time.sleep(0.15)  # lets the last contestant's threads stop spinning
        self.pipe.send(at_least)
        return self.pipe.recv()

    def finish(self) -> float:
        """End the process, and return its peak memory in megabytes."""
        self.pipe.send(None)
        peak = self.pipe.recv()
        self.process.join()
        return peak
