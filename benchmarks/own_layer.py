"""What the plain way costs a model with a layer of one's own: python -m benchmarks.own_layer

The layer is a subclass of ReLU that changes nothing, so both models do the same arithmetic.
"""

import argparse
import time
from statistics import median

import numformer as nf
from benchmarks.multi30k import read_split
from benchmarks.step import SHAPES, config_of, random_batch
from numformer.layers import ReLU
from numformer.text.multi30k import TEST_SPLIT


class OwnReLU(ReLU):
    pass


def training(shape: str, own: bool):
    model = nf.Transformer(config_of(SHAPES[shape]), rng=0)
    nf.swap_layers(model, ReLU, OwnReLU if own else ReLU)
    trainer = nf.Trainer(model, nf.Adam(model.parameters(), 1e-4), 0.1)
    (batch,) = random_batch(SHAPES[shape])
    trainer.step(*batch)
    return lambda: [trainer.step(*batch) for _ in range(3)]


def translating(sentences: list[str], own: bool):
    translator = nf.load()
    nf.swap_layers(translator.model, ReLU, OwnReLU if own else ReLU)
    return lambda: translator.translate(sentences)


def seconds(work) -> float:
    time.sleep(0.2)  # lets BLAS's threads stop spinning
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with Multi30k's files (default: download)")
    sources = [source for source, _ in read_split(TEST_SPLIT, parser.parse_args().data)]
    for label, prepare, given in [
        ("A training step, micro", training, "micro"),
        ("A training step, tiny", training, "tiny"),
        ("Translating one sentence", translating, sources[:1]),
        ("Translating 100 sentences", translating, sources[:100]),
    ]:
        stock, own = prepare(given, own=False), prepare(given, own=True)
        ratios = [seconds(own) / seconds(stock) for _ in range(5)]
        print(f"| {label} | {median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f}) |")


if __name__ == "__main__":
    main()
