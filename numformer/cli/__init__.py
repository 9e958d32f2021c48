"""The `numformer` command: arguments and printing. The work is done in the library."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import numformer
from numformer.cli import attention, course, demo, evaluate, exercises, gradcheck, train, translate
from numformer.errors import InputError

_COMMANDS = [demo, train, translate, evaluate, attention, gradcheck, exercises, course]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = _Parser(prog="numformer", description=numformer.__doc__)
    parser.add_argument("--version", action="version", version=numformer.__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):  # UTF-8, whatever the locale
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status: int = args.run(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader has had enough, as in `numformer translate | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"numformer: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("numformer: out of memory; try a smaller model, batch or beam", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    print(f"numformer: warning: {message}", file=sys.stderr)
