"""The `numformer` command: arguments and printing. The work is done in the library."""

import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from numformer.cli.arguments import build_parser
from numformer.support.apple import silence_false_matmul_warnings
from numformer.support.errors import InputError
from numformer.support.files import note
from numformer.support.threads import using_threads


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):  # UTF-8, whatever the locale
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings(), using_threads(getattr(args, "threads", None)):
            warnings.showwarning = _show_warning
            silence_false_matmul_warnings()
            # Imported only now, so that no command waits for another's libraries, or needs them.
            command = importlib.import_module(f"numformer.cli.{args.command}")
            status: int = getattr(command, args.action)(args)
        print(end="", flush=True)
        return status
    except BrokenPipeError:  # the reader has had enough, as in `numformer translate | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        note(f"numformer: {error}")
        return 1
    except MemoryError:
        print("numformer: out of memory; try a smaller model, batch or beam", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    note(f"numformer: warning: {message}")
