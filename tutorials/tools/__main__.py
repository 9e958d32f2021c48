"""Rerun the course, or make its notebooks or website. Run this from the top of the repository."""

import argparse
import sys
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path

from numformer.exercises import languages
from tutorials.tools import diagrams, labels, reference, site, tasks
from tutorials.tools.notebooks import write_notebook
from tutorials.tools.pages import COURSE, PageError, chapters
from tutorials.tools.rerun import rerun, run_with_seed
from tutorials.tools.twins import CHINESE, FORMULA_WORDS, Twin, twins, untranslated_phrases

_COMMANDS = {
    "refresh": "rerun the chapters, and rewrite their outputs, excerpts and pictures",
    "check": "rerun the chapters, change nothing, and fail if anything is out of date",
    "seeds": "run the chapters with two other seeds, and fail if a claim does not hold",
    "notebooks": "write the chapters as Jupyter notebooks",
}
_CHINESE = "copy code, formulas and pictures into the Chinese pages, and name what is stale there"
_API = "write the reference in docs/api.md from the docstrings"
_SITE = "build the website: the book, the explorer and the practice pages"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m tutorials.tools", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "numbers", nargs="*", type=int, metavar="CHAPTER", help="such as 7 (default: all)"
        )
        if name == "notebooks":
            command.add_argument(
                "--out", type=Path, default=Path("notebooks"), help="(default: notebooks)"
            )
            command.add_argument(
                "--install",
                metavar="WHEEL_OR_ADDRESS",
                help="what the first cell gives to pip (default: this checkout's folder)",
            )
            command.add_argument(
                "--links",
                metavar="ADDRESS",
                help="where the repository's files are on the web (default: links become text)",
            )
            command.add_argument("--chinese", action="store_true", help="of the Chinese edition")
    commands.add_parser("chinese", help=_CHINESE, description=_CHINESE)
    commands.add_parser("api", help=_API, description=_API)
    _add_site(commands.add_parser("site", help=_SITE, description=_SITE))
    args = parser.parse_args(arguments)
    if args.command == "site":
        return _site(args)
    if args.command == "api":
        reference.PAGE.write_text(reference.page(), encoding="utf-8", newline="\n")
        return 0
    if args.command == "chinese":
        return int(_keep_in_step(twins(), write=True, is_everything=True))
    by_number = {int(path.name[:2]): path for path in chapters()}
    if unknown := [number for number in args.numbers if number not in by_number]:
        parser.error(f"there is no chapter {unknown[0]}; they go from 1 to {max(by_number)}")

    if args.command == "notebooks":
        address = args.install or str(COURSE.parent)
        if "://" not in address:
            if not Path(address).exists():
                parser.error(f"--install needs an address, or a wheel that exists: {address}")
            address = str(Path(address).resolve())
            print(
                "On another computer, such as Colab's, put a wheel of numformer beside the "
                "notebook. Or build the notebooks with --install ADDRESS.",
                file=sys.stderr,
            )

    def link(path: str) -> str:
        return f"{args.links.rstrip('/')}/{path}"

    failed, chosen = False, [by_number[number] for number in args.numbers or by_number]
    twin_of = {twin.original: twin for twin in twins()}
    for path in chosen:
        try:
            if args.command == "notebooks":
                page = twin_of[path] if args.chinese else path
                print(write_notebook(page, args.out, address, link if args.links else None))
            elif args.command == "seeds":
                for seed in (1, 2):
                    print(f"{path.name}, SEED = {seed}", run_with_seed(path, seed), sep="\n")
            else:
                failed |= _report(path.name, rerun(path, write=args.command == "refresh"))
        except (PageError, OSError) as error:
            print(f"{path.name}: {error}", file=sys.stderr)
            failed = True
        except Exception:  # the chapter's own code failed; the other chapters can still be run
            print(f"{path.name} failed:\n{traceback.format_exc()}", file=sys.stderr)
            failed = True
    if args.command in ("refresh", "check") and not args.numbers:
        stale = diagrams.redraw(COURSE / "images", write=args.command == "refresh")
        failed |= _report("diagrams", stale)
    if args.command in ("refresh", "check"):
        pages = [twin for twin in twins() if not args.numbers or twin.original in chosen]
        failed |= _keep_in_step(pages, args.command == "refresh", is_everything=not args.numbers)
    return int(failed)


def _keep_in_step(pages: list[Twin], write: bool, is_everything: bool) -> bool:
    """Returns whether anything failed. Stale prose is only named: English does not wait for it."""
    failures, waiting = [], []
    for twin in pages:
        name = twin.path.relative_to(COURSE.parent).as_posix()
        try:
            if write:
                mended = twin.differences()
                replaced = [f"  it had: {line}" for line in twin.fill()]
                for line in [*(f"{name}: mended: {each}" for each in mended), *replaced]:
                    print(line)
            failures += [f"{name}: {each}" for each in twin.differences()]
            waiting += [f"{name}: {each}" for each in twin.stale()]
        except (PageError, OSError) as error:
            failures.append(f"{name}: {error}")
    if is_everything:
        orphans = sorted({*CHINESE.glob("*.md")} - {twin.path for twin in twins()})
        failures += [f"{path.name} has no English page; rename it as that was" for path in orphans]
        try:
            waiting += [f"{labels.FILE.name}: {each}" for each in labels.stale()]
            lacking = untranslated_phrases()
            waiting += [f"{FORMULA_WORDS.name}: {each!r} is not translated yet" for each in lacking]
            if write:
                tasks.fill()
            waiting += [f"{languages.CHINESE.name}: {each}" for each in tasks.stale()]
        except PageError as error:
            failures.append(str(error))
    if waiting:
        print(*waiting, "Those can wait for a translator: see docs/translation.md", sep="\n")
    if failures:
        cure = ["To mend this: python -m tutorials.tools chinese"] * (not write)
        print(*failures, *cure, sep="\n", file=sys.stderr)
    elif pages and not waiting:
        print("Chinese: up to date")
    return bool(failures)


def _add_site(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--out", type=Path, default="build/site", metavar="DIR", help="(default: %(default)s)"
    )
    command.add_argument(
        "--serve",
        type=int,
        nargs="?",
        const=8000,
        metavar="PORT",
        help="then serve it to this computer, until Ctrl-C (default port: 8000)",
    )
    command.add_argument(
        "--address",
        default="",
        help="where it will be published, for the notebooks to install from",
    )


def _site(args: argparse.Namespace) -> int:
    with ExitStack() as stack:
        try:  # the port first, so that one that is taken shows before the wait
            server = args.serve is not None and site.server_for(args.out, args.serve)
        except (OSError, OverflowError) as error:
            print(f"Port {args.serve}: {error}. Name another: --serve 8080", file=sys.stderr)
            return 1
        if server:
            stack.enter_context(server)
        try:
            site.build(args.out, args.address)
        except (PageError, OSError) as error:
            print(f"The site was not built: {error}", file=sys.stderr)
            return 1
        print(f"The site is in {args.out}")
        if server:
            print(
                f"Open http://127.0.0.1:{server.server_port}/ in a browser. Ctrl-C stops.",
                flush=True,
            )
            with suppress(KeyboardInterrupt):
                server.serve_forever()
    return 0


def _report(name: str, stale: list[str]) -> bool:
    """Print the outcome, and return whether it is a failure."""
    if stale:
        print(*stale, "To mend this: python -m tutorials.tools refresh", sep="\n")
        return True
    print(f"{name}: up to date", flush=True)
    return False


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows may have no Chinese
    sys.exit(main())
