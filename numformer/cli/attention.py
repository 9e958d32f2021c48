"""`numformer attention`"""

import argparse

from numformer import plots
from numformer.support.files import note
from numformer.tasks.loading import load_translator

_TITLES = {
    "cross": "Cross-attention: where each written token (row) looked in the source",
    "encoder": "Encoder self-attention: where each source token (row) looked",
    "decoder": "Decoder self-attention: where each written token (row) looked back",
}


def run(args: argparse.Namespace) -> int:
    maps = load_translator(args.model).attention(args.text, args.beam_size)
    figure = plots.attention_grid(
        maps.weights[args.kind], *maps.labels(args.kind), title=_TITLES[args.kind]
    )
    plots.save(figure, args.out)
    print(maps.translation)
    note(f"Saved {args.out}")
    return 0
