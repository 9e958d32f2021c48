"""`numformer attention`"""

import argparse

from numformer import plots
from numformer.core import Array
from numformer.support.errors import InputError
from numformer.support.files import note, refuse_to_replace
from numformer.tasks.generation.generator import TextGenerator
from numformer.tasks.loading import load_for_command
from numformer.tasks.text_model import TextModel

_TITLES = {
    "cross": "Cross-attention: where each written token (row) looked in the source",
    "encoder": "Encoder self-attention: where each source token (row) looked",
    "decoder": "Decoder self-attention: where each written token (row) looked back",
}

_MOST_CELLS = 200_000  # in all of a picture's maps together


def run(args: argparse.Namespace) -> int:
    refuse_to_replace(args.out, args.overwrite)
    loaded = load_for_command(args.model, prefix=args.prefix)
    if isinstance(loaded, TextModel):
        kind = "decoder" if isinstance(loaded, TextGenerator) else "encoder"
        if args.kind not in ("cross", kind):  # "cross" is the default
            raise InputError(f"{args.model} has only --kind {kind}")
        tokens, every = loaded.attention(args.text)
        weights = _chosen(every, args.layer)
        if any(each is None for each in weights):
            others = [str(number) for number, each in enumerate(every, 1) if each is not None]
            cure = f"add --layer N, where N is one of {', '.join(others)}"
            raise InputError(
                "a delta layer has no attention weights to draw; "
                + (cure if others else "this model has no other kind")
            )
        if len(tokens) > (most := int((_MOST_CELLS / len(weights) / len(weights[0])) ** 0.5)):
            cure = "" if args.layer else ", or more with --layer N"
            raise InputError(f"{len(tokens)} tokens are too many; the limit here is {most}{cure}")
        note(f"This model has only {kind} self-attention, so that is what is drawn.")
        labels, title = (tokens, tokens), "Self-attention: where each token (row) looked"
    else:
        maps = loaded.attention(args.text, args.beam_size)
        weights = _chosen(maps.weights[args.kind], args.layer)
        labels, title = maps.labels(args.kind), _TITLES[args.kind]
    figure = plots.attention_grid(weights, *labels, title=title, first_layer=args.layer or 1)
    plots.save(figure, args.out)
    if not isinstance(loaded, TextModel):
        print(maps.translation)
    note(f"Saved {args.out}")
    return 0


def _chosen(layers: list[Array], number: int | None) -> list[Array]:
    if number and number > len(layers):
        raise InputError(f"--layer {number} is past the model's {len(layers)} layer(s)")
    return [layers[number - 1]] if number else layers
