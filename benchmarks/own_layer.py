"""What a layer of one's own costs, declared or not: python -m benchmarks.own_layer

Each layer has its own forward and backward, and does the stock layer's arithmetic. GPT-2 is
downloaded the first time.
"""

import argparse
import warnings

import numformer as nf
from benchmarks.multi30k import read_split
from benchmarks.published import GPT2, NEW_TOKENS, PROMPT
from benchmarks.step import SHAPES, config_of, random_batch
from benchmarks.translate import in_turn, ratio
from numformer.layers import ReLU, ScaledDotProductAttention
from numformer.text.multi30k import TEST_SPLIT


def swap_in(model: nf.Layer, stock: type, kind: str) -> None:
    members = {
        "forward": lambda self, *inputs, **options: stock.forward(self, *inputs, **options),
        "backward": lambda self, d_y: stock.backward(self, d_y),
    }
    if kind == "declared":
        members |= {"mixes": stock.mixes, "handles": stock.handles}
    if kind != "stock":
        nf.swap_layers(model, stock, type("Own", (nf.Layer,), members))


def training(shape: str, kind: str):
    model = nf.Transformer(config_of(SHAPES[shape]), rng=0)
    swap_in(model, ReLU, kind)
    trainer = nf.Trainer(model, nf.Adam(model.parameters(), 1e-4), 0.1)
    (batch,) = random_batch(SHAPES[shape])
    return lambda: [trainer.step(*batch) for _ in range(20 if shape == "micro" else 3)]


def translating(sentences: list[str], kind: str):
    translator = nf.load()
    swap_in(translator.model, ReLU, kind)
    return lambda: translator.translate(sentences)


def generating(name: str, kind: str):
    generator = nf.load_pretrained(name)
    swap_in(generator.model, ScaledDotProductAttention, kind)
    return lambda: generator.generate(PROMPT, NEW_TOKENS, temperature=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with Multi30k's files (default: download)")
    sources = [source for source, _ in read_split(TEST_SPLIT, parser.parse_args().data)]
    warnings.filterwarnings("ignore", "the model takes the plain way")
    print("| Work | Declared | Not declared |\n| --- | --- | --- |")
    for label, prepare, given in [
        ("A training step, micro", training, "micro"),
        ("A training step, tiny", training, "tiny"),
        ("Translating 100 sentences", translating, sources[:100]),
        (f"{NEW_TOKENS} tokens of GPT-2", generating, GPT2),
    ]:
        work = {kind: prepare(given, kind) for kind in ("stock", "declared", "not declared")}
        in_turn(work, 1)
        stock, *own = in_turn(work, 7)[0].values()
        print(f"| {label} | {' | '.join(ratio(each, stock) for each in own)} |", flush=True)


if __name__ == "__main__":
    main()
