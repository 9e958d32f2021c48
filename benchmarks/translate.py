"""Time decoding with and without the cache, and a cold start: python -m benchmarks.translate"""

import argparse
import subprocess
import sys
import time
from statistics import median

import numformer as nf
from benchmarks.multi30k import read_split
from numformer.text.multi30k import TEST_SPLIT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", help="a folder with Multi30k's files (default: download)")
    args = parser.parse_args()

    sources = [source for source, _ in read_split(TEST_SPLIT, args.data)]
    translator = nf.load()
    seconds, outputs = {True: [], False: []}, {}
    for _ in range(args.rounds):
        for cache in seconds:
            start = time.perf_counter()
            outputs[cache] = translator.translate(sources, beam_size=5, cache=cache)
            seconds[cache].append(time.perf_counter() - start)
    ratios = [slow / fast for slow, fast in zip(seconds[False], seconds[True], strict=True)]
    same = sum(a == b for a, b in zip(*outputs.values(), strict=True))
    print(
        f"test2016, beam 5: {median(seconds[True]):.1f} s cached, {median(seconds[False]):.1f} s "
        f"uncached, {median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f}); "
        f"{same} of {len(sources)} translations are the same"
    )

    starts = []
    for _ in range(7):
        start = time.perf_counter()
        command = [sys.executable, "-m", "numformer", "translate", "A dog runs."]
        subprocess.run(command, check=True, capture_output=True)
        starts.append(time.perf_counter() - start)
    print(f"one sentence in a new process: {median(starts):.2f} s (slowest {max(starts):.2f})")


if __name__ == "__main__":
    main()
