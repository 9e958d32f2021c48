"""`numformer demo`"""

import argparse

from numformer import plots
from numformer.support.errors import InputError
from numformer.tasks.translation import demo, runs
from numformer.tasks.translation.translator import Translator
from numformer.training.folder import RunFolder
from numformer.training.loop import train


def run(args: argparse.Namespace) -> int:
    folder = RunFolder(args.out)
    picture = folder.path / "attention.png"
    if not demo.may_write_to(folder):
        raise InputError(f"{folder.path} holds a run that is not a demo; choose another --out")
    folder.check_writable()

    print("1. Checking a small model's hand-written gradients against finite differences")
    report = demo.check_small_model(args.seed)
    if not report.passed:
        print(report)
        return 1
    print("   They agree, for every parameter.\n")

    request, unseen = demo.demo_data(args.seed)
    training = runs.start(request)
    print(
        f"2. Training {training.model.config.num_parameters:,} parameters from scratch on "
        f"{len(request.pairs):,} generated English-German pairs",
        flush=True,
    )
    if signal := train(training, folder):
        return 128 + signal

    print("\n3. Translating sentences that it never saw")
    translations, right = demo.translate_unseen(training, unseen)
    for (source, target), translation in zip(unseen[:5], translations, strict=False):
        verdict = "" if translation == target else f"   (wrong; should be: {target})"
        print(f"   {source}\n   -> {translation}{verdict}")
    print(f"\n   Exactly right: {right} of {len(unseen)} ({right / len(unseen):.1%})\n")

    maps = Translator(training.model, training.tokenizer).attention(demo.SHOWCASE)
    title = "Cross-attention: where each German word (row) looked in the English sentence"
    plots.save(
        plots.attention_grid(maps.weights["cross"], *maps.labels("cross"), title=title), picture
    )
    print(f"Loss curve:    {folder.picture}\nAttention map: {picture}")
    print(f'Try it:        numformer translate --model {folder.path} "The cat can help a fox."')
    return 0
