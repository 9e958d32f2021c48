"""Time and memory on Multi30k and on ten times as much: python -m benchmarks.scale"""

import argparse
import multiprocessing
import random
import tempfile
import time
from pathlib import Path

import numpy as np

import numformer as nf
from benchmarks.contestants import peak_megabytes
from benchmarks.multi30k import read_split
from numformer.tasks.translation.batches import Corpus
from numformer.tasks.translation.presets import DEFAULT_PRESET, PRESETS
from numformer.text import Tokenizer

RECIPE = PRESETS[DEFAULT_PRESET]


def write_copies(pairs: list[tuple[str, str]], copies: int, path: Path) -> None:
    """Each copy rotates the alphabet, so that the words are ten times as many too."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    with open(path, "w", encoding="utf-8") as file:
        for shift in range(copies):
            table = str.maketrans(letters + "\t", letters[shift:] + letters[:shift] + " ")
            file.writelines(f"{a.translate(table)}\t{b.translate(table)}\n" for a, b in pairs)


def measure(path: Path) -> None:
    clock = [time.perf_counter()]
    pairs = nf.read_pairs(path)
    clock.append(time.perf_counter())
    tokenizer = Tokenizer.learn((text for pair in pairs for text in pair), RECIPE.merges)
    clock.append(time.perf_counter())
    corpus = Corpus(pairs, tokenizer, max_length=256)
    clock.append(time.perf_counter())
    peaks = []
    for epoch in range(3):
        for rows in corpus.plan(RECIPE.batch_tokens, np.random.default_rng(epoch)):
            corpus.batch(rows)
        clock.append(time.perf_counter())
        peaks.append(f"{peak_megabytes():.0f}")
    seconds = " | ".join(f"{s:.1f}" for s in [*np.diff(clock)[:4], clock[4] - clock[0]])
    print(f"| {len(pairs):,} | {seconds} | {', '.join(peaks)} |", flush=True)


def measure_training(pairs: list[tuple[str, str]]) -> None:
    tokenizer = Tokenizer.learn((text for pair in pairs for text in pair), 500)
    corpus = Corpus(pairs, tokenizer, max_length=256)
    model = nf.Transformer(RECIPE.config(len(tokenizer)), rng=0)
    trainer, peaks = nf.Trainer(model, nf.Adam(model.parameters())), []
    for epoch in range(6):
        for rows in corpus.plan(RECIPE.batch_tokens, np.random.default_rng(epoch)):
            trainer.step(*corpus.batch(rows))
        peaks.append(f"{peak_megabytes():.0f}")
    print(f"\nTraining on {len(pairs):,} pairs, peak MB after each epoch: {', '.join(peaks)}")


def in_new_process(function, *arguments) -> None:
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(process.exitcode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with Multi30k's files (default: download)")
    pairs = read_split("train", parser.parse_args().data)

    print("| Pairs | Read, s | Learn BPE, s | Encode, s | Batch, s | All, s | Peak MB by epoch |")
    print("| --- " * 7 + "|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 10):
            write_copies(pairs, copies, Path(folder, "pairs.tsv"))
            in_new_process(measure, Path(folder, "pairs.tsv"))
    in_new_process(measure_training, pairs[:1000])

    line = "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz", k=100_000))
    start = time.perf_counter()
    Tokenizer.learn([line], RECIPE.merges).encode(line)
    print(f"One line of 100,000 letters, learned and encoded: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
