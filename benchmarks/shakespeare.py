"""The default language model in turn with nanoGPT's CPU run: python -m benchmarks.shakespeare FILE

FILE is Tiny Shakespeare. The PyTorch model has the shape and recipe that nanoGPT's README gives.
With --variants, it compares experts, a window and delta layers with the default, at equal time.
"""

import argparse
import math
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import nn
from torch.nn import functional

WIDTH, HEADS, LAYERS, CONTEXT, BATCH, STEPS, WARMUP = 128, 4, 4, 64, 12, 2000, 100
VARIANTS = ["", "num_experts=8 d_ff=64", "window=16", "layer_types=delta,full", "layer_types=delta"]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = (nn.LayerNorm(WIDTH, bias=False) for _ in range(2))
        self.projections, self.output, self.expand, self.contract = (
            nn.Linear(a * WIDTH, b * WIDTH, bias=False) for a, b in [(1, 3), (1, 1), (1, 4), (4, 1)]
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.projections(self.first(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.output(attended.transpose(1, 2).flatten(2))
        return x + self.contract(functional.gelu(self.expand(self.second(x))))


class SmallGPT(nn.Module):
    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(vocab_size, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.stack = nn.Sequential(
            *(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH, bias=False)
        )
        for name, weight in self.named_parameters():
            if weight.ndim == 2:
                ends_a_branch = "output" in name or "contract" in name
                nn.init.normal_(weight, std=0.02 / math.sqrt(2 * LAYERS if ends_a_branch else 1))

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        logits = (
            self.stack(self.tokens(windows[:, :-1]) + self.places.weight) @ self.tokens.weight.T
        )
        return functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def pytorchs(text: str) -> tuple[float, float]:
    """The seconds of the training steps alone, and nats per character on the last tenth."""
    torch.manual_seed(0)
    numbers = {character: n for n, character in enumerate(sorted(set(text)))}
    ids, cut = torch.tensor([numbers[character] for character in text]), len(text) * 9 // 10
    model, windows = SmallGPT(len(numbers)), ids[:cut].unfold(0, CONTEXT + 1, 1)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim == ndim], "weight_decay": decay}
        for ndim, decay in [(2, 0.1), (1, 0.0)]
    ]
    optimizer, began = torch.optim.AdamW(groups, betas=(0.9, 0.99)), time.perf_counter()
    for step in range(STEPS):
        falling = 1e-4 + 4.5e-4 * (1 + math.cos(math.pi * (step - WARMUP) / (STEPS - WARMUP)))
        for group in optimizer.param_groups:
            group["lr"] = 1e-3 * (step + 1) / WARMUP if step < WARMUP else falling
        optimizer.zero_grad()
        model(windows[torch.randint(len(windows), (BATCH,))]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    seconds = time.perf_counter() - began
    with torch.no_grad():
        return seconds, model(ids[cut:].unfold(0, CONTEXT + 1, CONTEXT)).item()


def ours(file: Path, *options: str) -> tuple[float, float]:
    """The seconds of the whole command, with its start-up, validation, picture and sample."""
    with TemporaryDirectory() as out:
        text, parts = file.read_text("utf-8"), [Path(out, "train.txt"), Path(out, "valid.txt")]
        cut = len(text) * 9 // 10  # nanoGPT's split
        for path, part in zip(parts, (text[:cut], text[cut:]), strict=True):
            path.write_text(part, "utf-8")
        command = [sys.executable, "-m", "numformer", "train", parts[0], "--valid", parts[1]]
        command += ["--task=generate", "--out", out, *options]
        began = time.perf_counter()
        said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return time.perf_counter() - began, float(re.findall(r"Validation loss: (\S+)", said)[0])


def variants(file: Path, minutes: float = 0.5, seeds: int = 3) -> None:
    """In turn, so that a change in the machine's speed falls on all alike."""
    losses: dict[str, list[float]] = {settings: [] for settings in VARIANTS}
    for seed in range(seeds):
        for settings, found in losses.items():
            options = [f"--set={setting}" for setting in settings.split()]
            found.append(ours(file, f"--minutes={minutes}", f"--seed={seed}", *options)[1])
    for settings, found in losses.items():
        spread = f"{min(found):.3f} to {max(found):.3f}"
        print(f"| {settings or 'the default'} | {sum(found) / seeds:.3f} ({spread}) |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--variants", action="store_true")
    file = (args := parser.parse_args()).file
    if args.variants:
        return variants(file)
    runs = [ours(file), pytorchs(file.read_text(encoding="utf-8")), ours(file)]
    for name, (seconds, nats) in zip(["numformer", "PyTorch", "numformer"], runs, strict=True):
        print(f"{name:10} {seconds:6.1f} s  {nats:.3f} nats per character")
    print(f"share of PyTorch's time: {(runs[0][0] + runs[2][0]) / 2 / runs[1][0]:.3f}")


if __name__ == "__main__":
    main()
