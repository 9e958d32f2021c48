"""`numformer attention`"""

import argparse

from numformer import plots
from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.tasks.generation.writer import Writer
from numformer.tasks.loading import load_for_command
from numformer.tasks.text_model import TextModel

_TITLES = {
    "cross": "Cross-attention: where each written token (row) looked in the source",
    "encoder": "Encoder self-attention: where each source token (row) looked",
    "decoder": "Decoder self-attention: where each written token (row) looked back",
}


_MOST_CELLS = 200_000  # in all of a picture's maps together


def run(args: argparse.Namespace) -> int:
    loaded = load_for_command(args.model)
    if isinstance(loaded, TextModel):
        kind = "decoder" if isinstance(loaded, Writer) else "encoder"
        if args.kind not in ("cross", kind):  # which is the default
            raise InputError(f"{args.model} has only --kind {kind}")
        tokens, weights = loaded.attention(args.text)
        if len(tokens) > (most := int((_MOST_CELLS / len(weights) / len(weights[0])) ** 0.5)):
            raise InputError(f"{len(tokens)} tokens are too many to draw; the limit here is {most}")
        title = "Self-attention: where each token (row) looked"
        plots.save(plots.attention_grid(weights, tokens, tokens, title=title), args.out)
        note(f"This model has only {kind} self-attention, so that is what is drawn.")
    else:
        maps, kind = loaded.attention(args.text, args.beam_size), args.kind
        figure = plots.attention_grid(maps.weights[kind], *maps.labels(kind), title=_TITLES[kind])
        plots.save(figure, args.out)
        print(maps.translation)
    note(f"Saved {args.out}")
    return 0
