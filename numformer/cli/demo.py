"""`numformer demo`"""

import argparse

from numformer import plots
from numformer.cli._shared import share_right, show_translations
from numformer.cli.library_checks import Bench, Sizes, whole_model
from numformer.support.errors import InputError
from numformer.tasks import runs
from numformer.tasks.translation import demo
from numformer.tasks.translation.translator import Translator
from numformer.training.folder import RunFolder
from numformer.training.loop import train


def run(args: argparse.Namespace) -> int:
    folder = RunFolder(args.out)
    with folder.locked():
        if not demo.may_write_to(folder):
            raise InputError(f"{folder.path} holds a run that is not a demo; choose another --out")
        return _demo(args, folder)


def _demo(args: argparse.Namespace, folder: RunFolder) -> int:
    picture = folder.path / "attention.png"
    print("1. Checking a small model's hand-written gradients against finite differences")
    report = whole_model(Bench(Sizes(depth=1), args.seed), norm="pre", tie_embeddings=True).check()
    if not report.passed:
        print(report)
        return 1
    print("   They agree, for every parameter.\n")

    task, unseen = demo.demo_data(args.seed)
    training = runs.start(runs.Request(task, "toy", seed=args.seed))
    print(
        f"2. Training {training.model.config.num_parameters:,} parameters from scratch on "
        f"{len(task.pairs):,} generated English-German pairs",
        flush=True,
    )
    if signal := train(training, folder):
        return 128 + signal

    print("\n3. Translating sentences that it never saw")
    translator = Translator(training.model, training.tokenizer)
    translations = translator.translate(source for source, _ in unseen)
    show_translations(unseen, translations[:5])
    print(f"\n   Exactly right: {share_right(unseen, translations)}\n")

    maps = translator.attention(demo.SHOWCASE)
    title = "Cross-attention: where each German word (row) looked in the English sentence"
    plots.save(
        plots.attention_grid(maps.weights["cross"], *maps.labels("cross"), title=title), picture
    )
    print(f"Loss curve:    {folder.picture}\nAttention map: {picture}")
    print(f'Try it:        numformer translate --model {folder.path} "The cat can help a fox."')
    return 0
