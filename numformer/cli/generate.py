"""`numformer generate`"""

import argparse
from typing import Any

from numformer.tasks.loading import load_for_command


def run(args: argparse.Namespace) -> int:
    write(load_for_command(args.model, "language model"), args)
    return 0


def write(generator: Any, args: argparse.Namespace) -> None:
    options = {name: getattr(args, name) for name in ("temperature", "top_k", "top_p", "seed")}
    pieces = generator.stream(args.prompt, args.tokens, **options)
    print(args.prompt, end="", flush=True)
    for piece in pieces:
        print(piece, end="", flush=True)
    print()
