"""`numformer exercises`"""

import argparse
import sys
from pathlib import Path

from numformer.cli._shared import share_right, show_translations
from numformer.cli.generate import write
from numformer.exercises import starters
from numformer.exercises.folder import MANIFEST, Folder, exercise_for, to_check
from numformer.exercises.marking import feedback
from numformer.exercises.own_model import RECIPE, USED, OwnModel
from numformer.exercises.own_writer import OwnWriter, exercises_in
from numformer.exercises.running.runner import Runner
from numformer.model import merge_lora
from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.tasks.loading import load_for_command
from numformer.tasks.translation import demo


def init(args: argparse.Namespace) -> int:
    folder = Folder.open_or_new(args.dir, args.student)
    nested = not args.dir.exists() and (args.dir.parent / MANIFEST).is_file()
    folder.change_language(args.language or folder.manifest.language)
    written = folder.write()
    kept = sum(folder.file(name).exists() for name in folder.manifest.exercises) - len(written)
    place = "this folder" if folder.path == Path() else folder.path
    print(f"Wrote {len(written)} starter{'s' * (len(written) != 1)} in {place}", end="")
    print(f", and left {kept} as they were." if kept else ".")
    if nested:
        note(
            f"numformer: {folder.path} is a new folder inside another exercise folder. Your "
            f"earlier work is still in {folder.path.resolve().parent}."
        )
    if folder.needs_id:
        note(f"numformer: {folder.how_to_get_dealt()}")
    print("In that folder, `numformer exercises check` tells you what to do next.")
    return 0


def check(args: argparse.Namespace) -> int:
    folder, names = to_check(args.names, args.dir)
    with Runner(folder.limits) as runner:
        for _ in folder.saves():
            results, focus = folder.check(names, runner)
            if args.watch and sys.stdout.isatty():
                print("\n" + "=" * 88)
            print(feedback.progress(results, focus, folder.scores(results)), flush=True)
            passed = all(result.passed for result in results)
            if passed or not args.watch:
                break
            note("\nWaiting for you to save a file. Ctrl-C stops.")
    if passed:
        everything = set(names) == set(folder.manifest.exercises)
        after = (
            "train` and `generate` put your code to work"
            if everything
            else "check` shows what is next"
        )
        print(f"\n`numformer exercises {after}.")
    return 0 if passed else 1


def hint(args: argparse.Namespace) -> int:
    print(starters.hints(exercise_for(args.name, args.dir), args.steps))
    return 0


def solution(args: argparse.Namespace) -> int:
    print(starters.solution(exercise_for(args.name, args.dir)), end="")
    return 0


def derive(args: argparse.Namespace) -> int:
    folder = Folder.find(args.dir)
    name = folder.add_derivation(args.grade)
    print(f"Wrote {folder.file(name)}, a new layer of grade {args.grade}. Write its backward.\n")
    print(f"Check:            numformer exercises check {name}")
    print(f"Worked solution:  numformer exercises solution {name}")
    return 0


def train(args: argparse.Namespace) -> int:
    folder = Folder.find(args.dir)
    if args.out and (args.out.exists() or not args.out.parent.is_dir()):
        raise InputError(f"--out must name a new file in a folder that exists, not {args.out}")
    with Runner(folder.limits) as runner:
        results = folder.grade([name for name in folder.manifest.exercises if name in USED], runner)
    request, unseen = demo.demo_data()
    own = OwnModel(results, folder.path, request.pairs)
    print(f"1. Building the demo's model\n{own.ownership()}\n")

    epochs = args.epochs or RECIPE.default_epochs
    print(
        f"2. Training {own.config.num_parameters:,} parameters on {len(request.pairs):,} generated "
        "English-German pairs",
        flush=True,
    )
    own.train(epochs, lambda epoch, loss: note(f"   epoch {epoch:2} of {epochs}  loss {loss:.3f}"))
    if args.out:
        own.save(args.out)

    print("\n3. Translating sentences that it never saw, by beam search")
    sources = [source for source, _ in unseen]
    show_translations(unseen, own.translate(sources[:5], beam=True))
    print(f"\n   Exactly right by greedy search: {share_right(unseen, own.translate(sources))}")
    if args.out:
        print(f'\nTry it: numformer translate --model {args.out} "The cat can help a fox."')
    return 0


def generate(args: argparse.Namespace) -> int:
    folder = Folder.find(args.dir)
    writer = load_for_command(args.model, "language model")
    merge_lora(writer.model)  # if it has adapters
    names = [name for name in exercises_in(writer.model) if name in folder.manifest.exercises]
    with Runner(folder.limits) as runner:
        own = OwnWriter(folder.grade(names, runner), folder.path, writer)
    print(f"1. Putting the weights of {args.model} into your layers\n{own.ownership()}\n")
    print(f"2. Its logits are the library's, but for rounding of {own.difference():.0e}\n")
    print("3. Writing")
    write(own, args)
    return 0
