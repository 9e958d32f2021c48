"""Time decoding in turn with CTranslate2: python -m benchmarks.translate [CASE ...]"""

import argparse
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

import numpy as np

import numformer as nf
from benchmarks.contestants import peak_megabytes
from benchmarks.multi30k import read_split
from numformer.support.threads import core_count
from numformer.text.multi30k import TEST_SPLIT


def in_turn(work: dict, rounds: int) -> tuple[dict, dict]:
    """The seconds of each round, and the results, both by name."""
    seconds, results = {name: [] for name in work}, {}
    for _ in range(rounds):
        for name, function in work.items():
            time.sleep(0.2)  # lets the last one's threads stop spinning
            start = time.perf_counter()
            results[name] = function()
            seconds[name].append(time.perf_counter() - start)
    return seconds, results


def ratio(top: list[float], bottom: list[float]) -> str:
    ratios = np.divide(top, bottom)
    return f"{median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"


def _translate_and_weigh(sources: list[str], beam_size: int) -> float:
    nf.load().translate(sources, beam_size)
    return peak_megabytes()


def megabytes(sources: list[str], beam_size: int) -> float:
    """The peak of a new process that loads the model and translates."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_translate_and_weigh, sources, beam_size).result()


def against_ctranslate2(translator: nf.Translator, sources: list[str], rounds: int) -> None:
    from benchmarks.ctranslate2_model import convert

    rivals = {
        "all threads on each batch": convert(translator, workers=1, threads_each=core_count()),
        "a batch for each thread": convert(translator, workers=core_count(), threads_each=1),
    }
    print("| Beam | numformer, s | MB | CTranslate2 with | s | Our speed (range) | Equal |")
    print("| --- " * 7 + "|")
    for beam_size in (1, 5):
        field = {"numformer": translator.translate} | rivals
        work = {name: partial(translate, sources, beam_size) for name, translate in field.items()}
        in_turn(work, 1)
        seconds, outputs = in_turn(work, rounds)
        ours = f"{median(seconds['numformer']):.2f} | {megabytes(sources, beam_size):.0f}"
        for name in rivals:
            equal = sum(map(str.__eq__, outputs[name], outputs["numformer"]))
            theirs = f"{median(seconds[name]):.2f} | {ratio(seconds[name], seconds['numformer'])}"
            print(f"| {beam_size} | {ours} | {name} | {theirs} | {equal} |", flush=True)


def cache(translator: nf.Translator, sources: list[str], rounds: int) -> None:
    work = {on: partial(translator.translate, sources, cache=on) for on in (False, True)}
    seconds, outputs = in_turn(work, min(rounds, 3))
    print(
        f"Without the cache, beam 5 takes {ratio(*seconds.values())} times as long; "
        f"{sum(map(str.__eq__, *outputs.values()))} of {len(sources)} translations are equal"
    )


def widths(translator: nf.Translator, sources: list[str], rounds: int) -> None:
    work = {size: partial(translator.translate, sources[:1], size) for size in (1, 10, 100, 1000)}
    print("| Beam, for one sentence | s | MB |\n| --- | --- | --- |")
    for size, seconds in in_turn(work, rounds)[0].items():
        print(f"| {size} | {median(seconds):.2f} | {megabytes(sources[:1], size):.0f} |")


def cold_start(translator: nf.Translator, sources: list[str], rounds: int) -> None:
    command = [sys.executable, "-m", "numformer", "translate", sources[0]]
    work = {"": partial(subprocess.run, command, check=True, capture_output=True)}
    (seconds,) = in_turn(work, rounds)[0].values()
    print(f"One sentence in a new process: {median(seconds):.2f} s (slowest {max(seconds):.2f})")


CASES = {"ctranslate2": against_ctranslate2, "cache": cache, "widths": widths, "start": cold_start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (all)")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--data", help="a folder with Multi30k's files (default: download)")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case {min(unknown)!r}; choose from {', '.join(CASES)}")

    sources = [source for source, _ in read_split(TEST_SPLIT, args.data)]
    for case in args.cases or CASES:
        CASES[case](nf.load(), sources, args.rounds)
        print()


if __name__ == "__main__":
    main()
